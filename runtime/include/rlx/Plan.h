#pragma once

#include "rlx/Error.h"

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace rlx {

using Token = int32_t;

struct LoadOptions {
  /// 0 takes every processor that this process may use.
  int threads = 0;
};

/// What a plan file holds.
struct PlanInfo {
  struct Kernel {
    std::string name;
    int dispatches = 0;
  };
  /// The code for one kind of processor.
  struct Variant {
    std::string target;
    /// The instruction set that it needs, and then the extensions, by LLVM's names.
    std::vector<std::string> features;
    /// Those of them that this processor lacks.
    std::vector<std::string> missingFeatures;
    uint64_t codeBytes = 0;
    std::vector<Kernel> kernels;
  };
  /// The layers whose keys and values are kept for the same number of positions.
  struct Cache {
    /// 0 keeps all positions.
    int window = 0;
    uint64_t bytesPerToken = 0;
  };

  int formatVersion = 0;
  std::string compilerVersion;
  std::string architecture;
  std::string precision;
  int vocabularySize = 0;
  /// The most tokens that a sequence can hold.
  int context = 0;
  uint64_t parameters = 0;
  uint64_t fileBytes = 0;
  uint64_t weightBytes = 0;
  /// The bytes of weights that one decode step reads.
  uint64_t bytesPerStep = 0;
  std::vector<Cache> caches;
  /// In order of preference.
  std::vector<Variant> variants;
  std::vector<std::string> assets;

  /// Reads a plan's description without loading its code, so it works for any target.
  /// `checkWeights` also compares the weights with their checksums, which reads the whole file.
  static PlanInfo read(const std::filesystem::path &path, bool checkWeights = false);
};

class Observer;
class Sequence;

/// Says that only the best logits of each row matter, as in greedy or top-k sampling. A plan may
/// then read less of its head. The best logits, and all that are as high, are exact. Any other may
/// be replaced by an upper bound that is lower than those.
struct Shortlist {
  /// How many are the best. 0 asks for all.
  int best = 0;
  /// Ids from here on do not count towards the best.
  int tokenLimit = INT32_MAX;
  /// Nor do these, whose logits the caller will change, or the tokens of the rows that are asked
  /// for.
  std::span<const Token> adjusted;
  /// Whether that change can raise a logit. Theirs are then always exact.
  bool adjustedMayRise = false;
};

/// Tokens to append to one sequence.
struct Feed {
  Sequence *sequence = nullptr;
  std::span<const Token> tokens;
  /// Receives the logits that follow the last n tokens, where its size is n times the
  /// vocabulary's. It may be empty. Work that only other rows' logits need is not done.
  std::span<float> logits;
  const Shortlist *shortlist = nullptr;
};

/// A loaded plan: tokens in, logits out. Copies share it, and any thread may use it; steps take
/// turns on one pool of threads. A plan holds native code, so load only those that you trust.
class Plan {
public:
  static Plan load(const std::filesystem::path &path, const LoadOptions &options = {});

  const PlanInfo &info() const;
  /// The variant that runs here.
  const PlanInfo::Variant &variant() const;
  int threads() const;
  /// A named blob stored with the plan, such as the tokenizer; empty if there is none. It is
  /// aligned to 16 bytes, and lives as long as the plan.
  std::span<const std::byte> asset(std::string_view name) const;

  /// Appends to several different sequences in one batch. The logits have the same bits however
  /// tokens are batched. A token out of range or a full context throws, and changes nothing.
  /// An observer is told of each kernel that runs; see rlx/Observer.h.
  void forward(std::span<const Feed> feeds, Observer *observer = nullptr) const;

private:
  friend class Sequence;
  struct State;
  std::shared_ptr<State> state_;
};

/// The tokens of one text and their cached keys and values. A copy shares pages with the original
/// until either is appended to. One thread at a time may use a sequence.
class Sequence {
public:
  explicit Sequence(const Plan &plan);
  Sequence(const Sequence &other);
  Sequence(Sequence &&other) noexcept;
  Sequence &operator=(Sequence other) noexcept;
  ~Sequence();

  std::span<const Token> tokens() const;
  size_t size() const { return tokens().size(); }

  /// Plan::forward for this sequence alone.
  void append(std::span<const Token> tokens, std::span<float> logits = {},
              Observer *observer = nullptr);
  void append(std::span<const Token> tokens, std::span<float> logits, const Shortlist &shortlist);

  /// Layers with a sliding window forget what they have passed. This makes them keep enough to
  /// come back to the present length, or to up to 128 tokens before it.
  void keepReturnPoint();

  /// Goes back to the greatest length, at most `length`, that the cache can go on from, and
  /// returns it. Of the tokens appended since the last rewind, up to 128 can always be taken back.
  size_t rewind(size_t length);

private:
  friend class Plan;
  struct State;
  std::unique_ptr<State> state_;
};

} // namespace rlx
