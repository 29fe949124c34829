#pragma once

#include "rlx/Plan.h"

#include <array>

namespace rlx {

/// Guesses how a text goes on, from what followed its last tokens earlier in it. Each token takes
/// constant time.
///
/// It scores its guess at every token, drafted or not, and drafts only as far as such guesses have
/// lately been right. So text that does not repeat gets no drafts, and one that starts to does.
class Drafter {
public:
  /// The most tokens that propose() gives.
  static constexpr size_t kMostRows = 8;

  /// `room` is how many tokens may follow the prompt.
  Drafter(std::span<const Token> prompt, size_t room);

  void add(Token token);

  /// The last token and then a draft, which may be empty, in at most `rows` tokens. They stay valid
  /// until the next call. The more `replies` share the step, the surer a draft must be.
  std::span<const Token> propose(size_t rows, size_t replies = 1);

private:
  /// Matches of this many tokens or more count as alike.
  static constexpr size_t kLongMatch = 8;

  void append(Token token);
  size_t matchLength(size_t end) const;

  std::vector<Token> text_;
  /// By the hash of an n-gram, where it last ended, or 0. A collision overwrites.
  std::vector<uint32_t> ends_;
  /// The `length_` tokens before `source_` equal the text's last ones. 0 is no match.
  size_t source_ = 0;
  size_t length_ = 0;
  /// By the length of a match, how often it has lately gone on.
  std::array<float, kLongMatch + 1> hitRates_ = {0, 0, 0.2F, 0.4F, 0.5F, 0.6F, 0.7F, 0.8F, 0.9F};
  std::array<Token, kMostRows> proposal_{};
};

} // namespace rlx
