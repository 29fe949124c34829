#pragma once

#include "runtime/schema/Grammar.h"

#include <array>
#include <deque>
#include <span>

namespace rlx::schema {

/// A bit for each token, the lowest first.
using Mask = std::vector<uint64_t>;

inline void setBit(Mask &mask, size_t token, bool on = true) {
  const uint64_t bit = uint64_t{1} << token % 64;
  mask[token / 64] = on ? mask[token / 64] | bit : mask[token / 64] & ~bit;
}

/// Sets the logits of tokens that are not in the mask to minus infinity.
void applyMask(const Mask &mask, std::span<float> logits);

/// A vocabulary, arranged to be walked by matchers on any number of threads.
class TokenIndex {
public:
  /// The bytes of each token, which must outlive the index. A token with none is never allowed.
  explicit TokenIndex(std::vector<std::string_view> tokens);

  std::string_view operator[](size_t token) const { return tokens_[token]; }
  size_t size() const { return tokens_.size(); }

private:
  friend class Matcher;

  /// A trie is its nodes in depth-first order.
  struct Entry {
    /// That ends here, or -1.
    int32_t token;
    /// The entry after its descendants.
    uint32_t end;
    uint32_t depth : 24;
    uint32_t byte : 8;
  };
  std::vector<Entry> trieOf(std::vector<int32_t> tokens) const;

  std::vector<std::string_view> tokens_;
  size_t longest_ = 0;
  Mask plainMask_;
  std::vector<Entry> plain_;
  std::vector<Entry> others_;
};

/// Follows a text through a trimmed grammar, by a deterministic automaton that it builds as it
/// goes.
class Matcher {
public:
  /// The index must outlive it.
  Matcher(Grammar grammar, const TokenIndex &index);

  /// The tokens that may come next. It lives until the next call.
  const Mask &allowed();
  /// False, with no change, if the bytes may not come next.
  bool advance(std::string_view bytes);
  bool isComplete() const { return states_[current_].isComplete; }

private:
  /// A place in a rule, and the frame to go back to at its end. A frame is the threads of all
  /// callers that called the rule at one byte, so ambiguity does not multiply with depth.
  using Thread = std::pair<Node, int32_t>;
  using Threads = std::vector<Thread>;
  static constexpr int32_t kDead = -1;
  static constexpr int32_t kUnknown = -2;

  struct State {
    const Threads *seeds = nullptr;
    /// Those that the seeds lead to, and that can read a byte.
    Threads threads;
    bool isComplete = false;
    bool takesPlain = false;
    /// Empty until it is needed.
    Mask mask;
  };

  int32_t step(int32_t state, uint8_t byte) {
    const int32_t next = moves_[state][byte];
    return next == kUnknown ? findMove(state, byte) : next;
  }
  int32_t findMove(int32_t state, uint8_t byte);
  int32_t stateOf(Threads seeds);
  void expand(State &state);
  void walk(const std::vector<TokenIndex::Entry> &trie, Mask &mask);

  Grammar grammar_;
  const TokenIndex &index_;
  std::map<Threads, int32_t> frameNumbers_;
  /// Frame 0 is that of the whole text.
  std::vector<const Threads *> frames_{1};
  std::map<Threads, int32_t> stateNumbers_;
  std::deque<State> states_;
  std::vector<std::array<int32_t, 256>> moves_;
  /// Roughly, of the states with their moves and masks.
  size_t cachedBytes_ = 0;
  int32_t current_;
};

} // namespace rlx::schema
