#include "runtime/generation/Denoiser.h"

#include "runtime/support/Fail.h"

namespace rlx {
namespace {

/// A step holds the logits of a whole block: 640 MB for this many rows of LLaDA2's.
constexpr int kLongestBlock = 1024;

} // namespace

void DiffusionOptions::validate() const {
  if (blockLength < 1 || blockLength > kLongestBlock)
    fail("the block length must be from 1 to {}, not {}", kLongestBlock, blockLength);
  if (steps < 1)
    fail("the steps of a block must be 1 or more, not {}", steps);
  if (!(threshold >= 0 && threshold <= 1))
    fail("the threshold must be from 0 to 1, not {}", threshold);
  if (editingThreshold && !(*editingThreshold >= 0 && *editingThreshold <= 1))
    fail("the editing threshold must be from 0 to 1, not {}", *editingThreshold);
  if (maxPostSteps < 0)
    fail("the steps after a block is full must be 0 or more, not {}", maxPostSteps);
}

Token maskTokenFor(const Model &model, const DiffusionOptions &options) {
  const std::optional<Token> mask = options.maskToken ? options.maskToken : model.maskToken();
  const int vocabulary = model.plan().info().vocabularySize;
  if (!mask || *mask < 0 || *mask >= vocabulary)
    fail("the mask token's id is {}, but must be from 0 to {}. Give the model's own with --mask-id "
         "or DiffusionOptions::maskToken.",
         mask ? std::to_string(*mask) : "unknown", vocabulary - 1);
  return *mask;
}

void checkSamplingForDiffusion(const SamplingOptions &options) {
  if (options.repetitionPenalty != 1 || options.presencePenalty != 0 ||
      options.frequencyPenalty != 0)
    fail("a diffusion model takes no repetition, presence or frequency penalty, as it does not "
         "write its tokens in order");
}

Denoiser::Denoiser(const Model &model, std::span<const Token> prompt,
                   const DiffusionOptions &options, const SamplingOptions &sampling, int tokenLimit)
    : options_(options), mask_(maskTokenFor(model, options)),
      width_(model.plan().info().vocabularySize), context_(model.plan().info().context),
      feeder_(model.plan(), options.blockLength), sampler_(sampling, tokenLimit),
      promptLength_(prompt.size()), settled_(prompt.size()) {
  options.validate();
  checkSamplingForDiffusion(sampling);
  tokens_.reserve(context_);
  tokens_.assign(prompt.begin(), prompt.end());
  asked_.reserve(options.blockLength);
  candidates_.reserve(options.blockLength);
}

size_t Denoiser::shared(const Sequence &sequence) const {
  const std::span prompt = std::span(tokens_).first(promptLength_);
  const size_t common = std::ranges::mismatch(prompt, sequence.tokens()).in1 - prompt.begin();
  return common - common % feeder_.blockLength();
}

size_t Denoiser::rewind(Sequence &sequence, size_t length) const {
  do
    length = sequence.rewind(length - length % feeder_.blockLength());
  while (length % feeder_.blockLength() != 0);
  return length;
}

void Denoiser::start(Sequence &sequence) {
  sequence_ = &sequence;
  cached_ = sequence.size();
}

Feed Denoiser::promptFeed(size_t rows) {
  rows = std::min(feeder_.wholeBlocks(rows), wholePrompt() - cached_);
  return feeder_.feedFor(*sequence_, std::span(tokens_).subspan(cached_, rows));
}

void Denoiser::openBlock() {
  begin_ = tokens_.size() - tokens_.size() % feeder_.blockLength();
  tokens_.resize(std::min(begin_ + feeder_.blockLength(), context_), mask_);
  steps_ = 0;
  postSteps_ = 0;
}

Feed Denoiser::blockFeed() {
  if (settled_ == tokens_.size())
    openBlock();
  fedFrom_ = rewind(*sequence_, cached_);
  asked_.clear();
  // The prompt counts as settled, so a mask that it holds stays.
  for (size_t place = settled_; place < tokens_.size(); ++place)
    if (tokens_[place] == mask_ || options_.editingThreshold)
      asked_.push_back(place - fedFrom_);
  Feed feed = feeder_.feedFor(*sequence_, std::span(tokens_).subspan(fedFrom_));
  feed.asked = asked_;
  return feed;
}

bool Denoiser::predict(std::span<float> logits) {
  candidates_.clear();
  bool edited = false;
  for (size_t row = 0; row < asked_.size(); ++row) {
    const size_t place = fedFrom_ + asked_[row];
    const Prediction prediction = sampler_.predict(logits.subspan(row * width_, width_), mask_);
    if (tokens_[place] == mask_) {
      candidates_.push_back({place, prediction});
    } else if (prediction.token != tokens_[place] &&
               prediction.confidence > *options_.editingThreshold) {
      tokens_[place] = prediction.token;
      edited = true;
    }
  }
  return edited;
}

size_t Denoiser::fill() {
  std::ranges::sort(candidates_, {}, [](const Candidate &candidate) {
    return std::pair(-candidate.prediction.confidence, candidate.place);
  });
  const size_t quota =
      options_.blockLength / options_.steps + (steps_ < options_.blockLength % options_.steps);
  size_t filled = 0;
  for (const auto &[place, prediction] : candidates_) {
    if (filled >= quota && prediction.confidence <= options_.threshold)
      break;
    tokens_[place] = prediction.token;
    ++filled;
  }
  return candidates_.size() - filled;
}

std::span<const Token> Denoiser::take(std::span<float> logits) {
  const bool edited = predict(logits);
  const bool unchanged = !edited && candidates_.empty();
  const size_t masked = fill();
  ++steps_;
  postSteps_ += candidates_.empty();
  cached_ = unchanged ? tokens_.size() : begin_;

  const size_t before = settled_;
  if (!options_.editingThreshold)
    settled_ = std::find(tokens_.begin() + settled_, tokens_.end(), mask_) - tokens_.begin();
  else if (unchanged || (masked == 0 && postSteps_ == options_.maxPostSteps))
    settled_ = tokens_.size();
  return std::span(tokens_).subspan(before, settled_ - before);
}

BlockState Denoiser::block() const {
  return {begin_, std::span(tokens_).subspan(begin_), settled_ - begin_, mask_, steps_};
}

} // namespace rlx
