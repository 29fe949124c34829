#include "rlx/Session.h"

#include "runtime/core/Abi.h"
#include "runtime/generation/CodecState.h"
#include "runtime/generation/Denoiser.h"
#include "runtime/generation/Drafter.h"
#include "runtime/generation/PromptFeeder.h"
#include "runtime/generation/Reply.h"
#include "runtime/sampling/Sampler.h"
#include "runtime/support/Fail.h"

#include <algorithm>
#include <chrono>
#include <utility>

namespace rlx {
namespace {

using Clock = std::chrono::steady_clock;

double secondsBetween(Clock::time_point from, Clock::time_point to) {
  return std::chrono::duration<double>(to - from).count();
}

/// Leaves the logits that follow the prompt, unless the reply is cancelled between two steps.
void prefill(Sequence &sequence, PromptFeeder &feeder, std::span<float> logits,
             const Sampler &sampler, Reply &reply) {
  size_t count = feeder.chunkAt(sequence.size(), abi::kStepRows);
  for (; sequence.size() + count < feeder.tokens().size();
       count = feeder.chunkAt(sequence.size(), abi::kStepRows)) {
    feeder.feed(sequence, count);
    if (!reply.poll())
      return;
  }
  const Shortlist &shortlist = sampler.shortlist();
  feeder.feed(sequence, count, logits, &shortlist);
  // The next turn starts from about here if the template rewrites this reply.
  sequence.keepReturnPoint();
}

struct DraftCounts {
  size_t drafted = 0;
  size_t accepted = 0;
};

/// The decode loop. `logits` has rows of `width`, the first of which follows the sequence. A step
/// feeds the last token, and a draft in the other rows. Each token is sampled as if there were no
/// draft; while it equals the draft, the next one's logits are there already.
DraftCounts decode(Sequence &sequence, std::span<float> logits, size_t width, Sampler &sampler,
                   Drafter &drafter, Reply &reply) {
  DraftCounts counts;
  std::span<const Token> draft; // Fed, and not yet confirmed.
  for (size_t row = 0; reply.room() > 0;) {
    const Token token = sampler.sample(logits.subspan(row * width, width));
    reply.add(token);
    drafter.add(token);
    if (!draft.empty() && draft.front() == token) {
      draft = draft.subspan(1);
      ++row;
      ++counts.accepted;
    } else if (reply.room() > 0) {
      if (!draft.empty())
        sequence.rewind(sequence.size() - draft.size());
      const std::span fed = drafter.propose(std::min(reply.room(), logits.size() / width));
      sequence.append(fed, logits.first(fed.size() * width), sampler.shortlist());
      draft = fed.subspan(1);
      row = 0;
      counts.drafted += draft.size();
    }
  }
  return counts;
}

Generation writeInOrder(Sequence &sequence, PromptFeeder &feeder, size_t width, Sampler sampler,
                        Reply reply, bool speculate) {
  Drafter drafter(feeder.tokens(), reply.room());
  const size_t rows = speculate ? Drafter::kMostRows : 1;
  // Not filled, so the rows for drafts take no time or memory until there is one.
  const auto memory = std::make_unique_for_overwrite<float[]>(rows * width);
  const std::span logits(memory.get(), rows * width);

  const Clock::time_point start = Clock::now();
  const size_t cached = sequence.size();
  prefill(sequence, feeder, logits.first(width), sampler, reply);
  const Clock::time_point prefilled = Clock::now();
  const DraftCounts counts = decode(sequence, logits, width, sampler, drafter, reply);

  Generation result = std::move(reply).finish();
  result.cachedTokens = cached;
  result.draftedTokens = counts.drafted;
  result.acceptedTokens = counts.accepted;
  result.towerRuns = feeder.towerRuns();
  result.towerSeconds = feeder.towerSeconds();
  result.promptSeconds = secondsBetween(start, prefilled) - result.towerSeconds;
  result.decodeSeconds = secondsBetween(prefilled, Clock::now());
  return result;
}

Generation writeInBlocks(Denoiser &denoiser, size_t cached, Reply reply,
                         const GenerateOptions &options) {
  const Clock::time_point start = Clock::now();
  while (denoiser.prefill(abi::kStepRows))
    if (!reply.poll())
      break;
  const Clock::time_point prefilled = Clock::now();
  size_t steps = 0;
  for (; reply.room() > 0; ++steps) {
    const std::span<const Token> settled = denoiser.step();
    if (settled.empty())
      reply.poll();
    for (size_t index = 0; index < settled.size() && reply.room() > 0; ++index)
      reply.add(settled[index]);
    if (options.onBlock)
      options.onBlock(denoiser.block());
  }

  Generation result = std::move(reply).finish();
  result.cachedTokens = cached;
  result.diffusionSteps = steps;
  result.promptSeconds = secondsBetween(start, prefilled);
  result.decodeSeconds = secondsBetween(prefilled, Clock::now());
  return result;
}

} // namespace

Generation Session::generate(std::string_view prompt, const TextCallback &onText,
                             const GenerateOptions &options) {
  return generate(model_.rawPrompt(prompt), onText, options);
}

Generation Session::generate(std::span<const Token> prompt, const TextCallback &onText,
                             const GenerateOptions &options) {
  return generate(Prompt{{prompt.begin(), prompt.end()}}, onText, options);
}

Generation Session::generate(const Prompt &prompt, const TextCallback &onText,
                             const GenerateOptions &options) {
  const PlanInfo &info = model_.plan().info();
  const TextCodec::State &codec = *model_.codec().state_;
  PromptFeeder feeder(model_, prompt.tokens, prompt.media);

  int tokenLimit = info.vocabularySize;
  std::optional<TextStream> stream;
  std::optional<ThinkingFilter> thinking;
  if (codec.tokenizer || !options.stopStrings.empty()) {
    stream.emplace(codec.requireTokenizer(), DecodeOptions{.continuation = !prompt.isChat});
    tokenLimit = std::min(tokenLimit, codec.tokenizer->size());
    if (prompt.isChat && codec.settings.thinking)
      thinking.emplace(*codec.settings.thinking, *codec.tokenizer, prompt.tokens);
  }
  const SamplingOptions &sampling = options.sampling ? *options.sampling : codec.settings.sampling;
  Reply reply(std::move(stream), std::move(thinking), codec.settings.stopTokens,
              info.context - prompt.tokens.size(), onText, options);
  Generation result;
  if (!info.diffusion) {
    if (options.diffusion)
      fail("diffusion options were given, but {} is not a diffusion model", codec.name);
    Sampler sampler(sampling, tokenLimit, prompt.tokens);
    feeder.resume(sequence_, mediaHashes_);
    result = writeInOrder(sequence_, feeder, info.vocabularySize, std::move(sampler),
                          std::move(reply), options.speculate);
  } else {
    const DiffusionOptions diffusion = options.diffusion.value_or(DiffusionOptions());
    if (std::exchange(blockLength_, diffusion.blockLength) != diffusion.blockLength)
      sequence_.rewind(0);
    Denoiser denoiser(model_, sequence_, prompt.tokens, diffusion, sampling, tokenLimit);
    result = writeInBlocks(denoiser, sequence_.size(), std::move(reply), options);
  }
  result.promptTokens = prompt.tokens.size();
  return result;
}

} // namespace rlx
