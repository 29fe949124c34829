#include "runtime/generation/Generator.h"

#include "runtime/generation/CodecState.h"
#include "runtime/generation/Denoiser.h"
#include "runtime/generation/Drafter.h"
#include "runtime/sampling/Sampler.h"
#include "runtime/sampling/Scorer.h"
#include "runtime/support/Fail.h"

#include <algorithm>

namespace rlx {
namespace {

using detail::Computed;

/// A step feeds the last token, and a draft in further rows. Each token is sampled as if there were
/// no draft; while it equals the draft, the next one's logits are there already.
class InOrder final : public Generator {
public:
  InOrder(const Model &model, const Prompt &prompt, const TextCallback &onText,
          const GenerateOptions &options)
      : Generator(model, prompt, onText, options), width_(model.plan().info().vocabularySize),
        sampler_(sampling_, tokenLimit_, prompt.tokens), drafter_(prompt.tokens, reply_.room()) {
    if (options.logprobs)
      scorer_.emplace(*options.logprobs, tokenLimit_);
  }

  size_t shared(const Computed &computed) const override {
    return feeder_.shared(computed.sequence, computed.mediaHashes);
  }
  void trim(Computed &computed) const override {
    feeder_.resume(computed.sequence, computed.mediaHashes);
  }
  bool inPrompt() const override { return inPrompt_; }
  size_t mostLogitRows() const override { return options_.speculate ? Drafter::kMostRows : 1; }

  Wanted next(size_t promptRows, size_t replies) override {
    Wanted wanted;
    if (inPrompt_) {
      const size_t count = feeder_.chunkAt(sequence_->size(), promptRows);
      const bool last = sequence_->size() + count == feeder_.tokens().size();
      wanted = {feeder_.feedFor(*sequence_, count), last ? size_t{1} : 0};
    } else {
      dropDraft();
      std::span fed = drafter_.propose(std::min(reply_.room(), mostLogitRows()), replies);
      // A draft may copy a medium's placeholder, which need not be in the vocabulary.
      fed = {fed.begin(), std::ranges::find_if(fed, [&](Token id) { return id >= tokenLimit_; })};
      draft_ = fed.subspan(1);
      drafted_ += draft_.size();
      wanted = {{.sequence = sequence_, .tokens = fed}, fed.size()};
    }
    shortlist_ = scorer_ || reply_.isConstrained() ? Shortlist() : sampler_.shortlist();
    wanted.feed.shortlist = &shortlist_;
    return wanted;
  }

private:
  void attach(Sequence &sequence) override { sequence_ = &sequence; }

  void dropDraft() {
    const size_t length = sequence_->size() - draft_.size();
    if (!draft_.empty() && sequence_->rewind(length) != length)
      fail("the logits of a drafted token after position {} are NaN. The weights may be damaged, "
           "or a value overflowed.",
           length - 1);
  }

  void tookPrompt(std::span<float> logits) override {
    if (logits.empty()) {
      poll();
      return;
    }
    inPrompt_ = false;
    // The next turn starts from about here if the template rewrites this reply.
    sequence_->keepReturnPoint();
    tookReply(logits);
  }

  void tookReply(std::span<float> logits) override {
    for (; reply_.room() > 0; logits = logits.subspan(width_)) {
      const Token token = choose(logits.first(width_));
      add(token);
      drafter_.add(token);
      if (draft_.empty() || draft_.front() != token)
        break;
      draft_ = draft_.subspan(1);
      ++accepted_;
    }
  }

  Token choose(std::span<float> logits) {
    if (scorer_)
      scorer_->keep(logits);
    reply_.constrain(logits);
    const Token token = sampler_.sample(logits);
    if (scorer_)
      report(scorer_->score(token));
    return token;
  }

  void report(TokenLogprobs place) {
    if (tokenizer_) {
      place.chosen.bytes = tokenizer_->bytes(place.chosen.token);
      for (Logprob &other : place.top)
        other.bytes = tokenizer_->bytes(other.token);
    }
    if (options_.onLogprobs)
      options_.onLogprobs(place);
    logprobs_.push_back(std::move(place));
  }

  void addFigures(Generation &result) override {
    result.draftedTokens = drafted_;
    result.acceptedTokens = accepted_;
    result.logprobs = std::move(logprobs_);
  }

  size_t width_;
  Sampler sampler_;
  Drafter drafter_;
  std::optional<Scorer> scorer_;
  Sequence *sequence_ = nullptr;
  bool inPrompt_ = true;
  Shortlist shortlist_;
  /// Fed, and not yet confirmed.
  std::span<const Token> draft_;
  size_t drafted_ = 0;
  size_t accepted_ = 0;
  std::vector<TokenLogprobs> logprobs_;
};

class InBlocks final : public Generator {
public:
  InBlocks(const Model &model, const Prompt &prompt, const TextCallback &onText,
           const GenerateOptions &options)
      : Generator(model, prompt, onText, options),
        diffusion_(options.diffusion.value_or(DiffusionOptions())),
        denoiser_(model, prompt.tokens, diffusion_, sampling_, tokenLimit_) {
    if (options.logprobs)
      fail("a diffusion model gives no log-probabilities, as it does not write its tokens in "
           "order");
    if (reply_.isConstrained())
      fail("a diffusion model cannot be held to a schema or to a tool call, as it does not write "
           "its tokens in order");
  }

  size_t shared(const Computed &computed) const override {
    return computed.blockLength == diffusion_.blockLength ? denoiser_.shared(computed.sequence) : 0;
  }
  void trim(Computed &computed) const override {
    denoiser_.rewind(computed.sequence, shared(computed));
    computed.blockLength = diffusion_.blockLength;
  }
  bool inPrompt() const override { return denoiser_.inPrompt(); }
  size_t mostLogitRows() const override { return diffusion_.blockLength; }

  Wanted next(size_t promptRows, size_t /*replies*/) override {
    const Feed feed = inPrompt() ? denoiser_.promptFeed(promptRows) : denoiser_.blockFeed();
    return {feed, feed.asked.size()};
  }

private:
  void attach(Sequence &sequence) override { denoiser_.start(sequence); }

  void tookPrompt(std::span<float> /*logits*/) override {
    denoiser_.tookPrompt();
    poll();
  }

  void tookReply(std::span<float> logits) override {
    const std::span<const Token> settled = denoiser_.take(logits);
    if (settled.empty())
      poll();
    for (size_t index = 0; index < settled.size() && reply_.room() > 0; ++index)
      add(settled[index]);
    if (options_.onBlock)
      options_.onBlock(denoiser_.block());
    ++steps_;
  }

  void addFigures(Generation &result) override { result.diffusionSteps = steps_; }

  DiffusionOptions diffusion_;
  Denoiser denoiser_;
  size_t steps_ = 0;
};

} // namespace

std::unique_ptr<Generator> Generator::create(const Model &model, const Prompt &prompt,
                                             const TextCallback &onText,
                                             const GenerateOptions &options) {
  if (model.plan().info().diffusion)
    return std::make_unique<InBlocks>(model, prompt, onText, options);
  if (options.diffusion)
    fail("diffusion options were given, but {} is not a diffusion model",
         model.codec().state_->name);
  return std::make_unique<InOrder>(model, prompt, onText, options);
}

Generator::Generator(const Model &model, const Prompt &prompt, const TextCallback &onText,
                     const GenerateOptions &options)
    : options_(options), sampling_(options.sampling ? *options.sampling : model.samplingDefaults()),
      tokenizer_(model.codec().state_->tokenizer ? &*model.codec().state_->tokenizer : nullptr),
      tokenLimit_(std::min(model.plan().info().vocabularySize,
                           tokenizer_ ? tokenizer_->size() : INT32_MAX)),
      feeder_(model, prompt.tokens, prompt.media), reply_(model, prompt, onText, options) {}

void Generator::start(Computed &computed) {
  trim(computed);
  attach(computed.sequence);
  cached_ = computed.sequence.size();
  started_ = Clock::now();
  prefilled_ = started_;
  stepped_ = started_;
}

void Generator::take(std::span<float> logits) {
  if (inPrompt()) {
    prefilled_ = Clock::now();
    tookPrompt(logits);
  } else {
    tookReply(logits);
  }
  stepped_ = Clock::now();
}

void Generator::add(Token token) {
  ++generated_;
  reply_.add(token);
}

Generation Generator::finish() {
  using Seconds = std::chrono::duration<double>;
  Generation result = std::move(reply_).finish();
  result.promptTokens = feeder_.tokens().size();
  result.cachedTokens = cached_;
  result.towerRuns = feeder_.towerRuns();
  result.towerSeconds = feeder_.towerSeconds();
  result.promptSeconds = Seconds(prefilled_ - started_).count() - result.towerSeconds;
  result.decodeSeconds = Seconds(stepped_ - prefilled_).count();
  addFigures(result);
  return result;
}

} // namespace rlx
