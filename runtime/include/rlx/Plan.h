#pragma once

#include "rlx/Error.h"

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace rlx {

using Token = int32_t;

struct LoadOptions {
  /// 0 takes every processor that this process may use.
  int threads = 0;
  /// The most bytes of experts' weights to hold in memory; the others are read from the plan when
  /// they are chosen. Unset holds them all, or as many as fit. No result depends on it. It is
  /// an error if it is less than one expert, or if the plan has none.
  std::optional<uint64_t> expertBudget;
  /// Under a budget, the experts to hold are chosen again after each so many steps.
  int refreshInterval = 1;
};

/// How a plan's experts have been found since it was loaded.
struct ExpertUse {
  /// Absent if all experts are held, and then nothing is counted.
  std::optional<uint64_t> budget;
  /// Each step counts each expert that it chose once: as a hit if that was in memory.
  uint64_t hits = 0;
  uint64_t misses = 0;
  /// What the misses had to fetch.
  uint64_t bytesFetched = 0;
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

  /// A plan that turns images or sounds into features.
  struct Encoder {
    /// The side of a patch in pixels. 0 takes rows of `inputWidth` numbers instead of images.
    int patch = 0;
    /// Each square of so many patches a side gives one row of features.
    int pool = 1;
    /// Whether a whole image gives just one row instead.
    bool pooled = false;
    /// The size of its images. 0 takes any multiples of `patch` times `pool`.
    int height = 0;
    int width = 0;
    int featureWidth = 0;

    /// The rows of features that an input of this size gives.
    size_t featureRows(int inputHeight, int inputWidth) const;
  };

  struct Port {
    std::string name;
    int width = 0;
  };
  /// An encoder of rows whose columns have names. rlx/Network.h runs it.
  struct Network {
    /// In the order in which they lie side by side.
    std::vector<Port> inputs;
    Port output;
    /// Whether each row is on its own, so that any number can be given. Else they are a sequence.
    bool independent = false;
  };

  int formatVersion = 0;
  std::string compilerVersion;
  std::string architecture;
  std::string precision;
  /// 0 for an encoder.
  int vocabularySize = 0;
  /// The most tokens that a sequence can hold, or rows that an encoder's input can have.
  int context = 0;
  /// The width of the rows that a Splice brings, or that an encoder takes.
  int inputWidth = 0;
  /// Whether the model fills in masked tokens, a block at a time. A row's logits are then for its
  /// own token, not for the next.
  bool diffusion = false;
  std::optional<Encoder> encoder;
  std::optional<Network> network;
  /// The encoders that come with a language model. Sizes of the file and its weights include them.
  std::vector<PlanInfo> towers;
  /// Of a tower: "vision" or "audio".
  std::string part;
  uint64_t parameters = 0;
  uint64_t fileBytes = 0;
  uint64_t weightBytes = 0;
  /// The bytes of weights that one decode step reads.
  uint64_t bytesPerStep = 0;
  /// Of `weightBytes`, those of routed experts.
  uint64_t expertBytes = 0;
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

/// Some of a feed's tokens, such as an image's or a diffusion block's, that see each other both
/// ways in the layers where the model allows it.
struct Span {
  size_t first = 0;
  size_t count = 0;
};

/// Rows that enter the model in place of the embeddings of some of a feed's tokens.
struct Splice {
  size_t first = 0;
  size_t count = 0;
  /// `count` rows of PlanInfo::inputWidth numbers.
  std::span<const float> rows;
};

/// Tokens to append to one sequence.
struct Feed {
  Sequence *sequence = nullptr;
  std::span<const Token> tokens;
  /// Receives the logits that follow the last n tokens, where its size is n times the
  /// vocabulary's. It may be empty. Work that only other rows' logits need is not done.
  std::span<float> logits;
  const Shortlist *shortlist = nullptr;
  /// If given, `logits` are those of the tokens at these ascending indices instead.
  std::span<const int32_t> asked;
  /// Each list ascends, without overlaps.
  std::span<const Span> spans;
  std::span<const Splice> splices;
};

/// One input of an encoder.
struct EncoderItem {
  /// An image as [3, height, width], or else `height` rows of `width` numbers.
  std::span<const float> values;
  int height = 0;
  int width = 0;
  /// Receives PlanInfo::Encoder::featureRows() rows.
  std::span<float> features;
};

/// A loaded plan: tokens in and logits out, or for an encoder, images in and features out.
/// Copies share it, and any thread may use it; steps take turns on one pool of threads. A plan
/// holds native code, so load only those that you trust.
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
  /// Logits that lie back to back, in the order of the feeds, are written without a copy.
  /// An observer is told of each kernel that runs; see rlx/Observer.h.
  void forward(std::span<const Feed> feeds, Observer *observer = nullptr) const;

  /// Runs an encoder. The features have the same bits however items are batched.
  void encode(std::span<const EncoderItem> items, Observer *observer = nullptr) const;
  /// One of PlanInfo::towers, if it is there. It shares this plan's file, assets and threads.
  std::optional<Plan> tower(std::string_view part) const;

  ExpertUse expertUse() const;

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
  /// returns it. Of the tokens appended since the last rewind, up to 128 can always be taken back,
  /// unless their logits were NaN: then it goes back to before all that the overflow has touched.
  size_t rewind(size_t length);

  struct Page {
    /// Equal for sequences that share the page.
    const void *address;
    uint64_t bytes;
  };
  /// The memory that holds its keys and values.
  std::vector<Page> pages() const;

private:
  friend class Plan;
  struct State;
  std::unique_ptr<State> state_;
};

} // namespace rlx
