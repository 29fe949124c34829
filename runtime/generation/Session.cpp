#include "rlx/Session.h"

#include "runtime/core/Abi.h"
#include "runtime/generation/CodecState.h"
#include "runtime/generation/Denoiser.h"
#include "runtime/generation/Drafter.h"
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

void checkPrompt(std::span<const Token> prompt, const PlanInfo &info) {
  if (prompt.empty())
    fail("the prompt is empty, and the model needs at least one token to continue");
  if (prompt.size() > static_cast<size_t>(info.context))
    fail("the prompt has {} tokens, but the context holds at most {}. Shorten it.", prompt.size(),
         info.context);
  for (const Token token : prompt)
    if (token < 0 || token >= info.vocabularySize)
      fail("the prompt has the token id {}, but the model's ids go from 0 to {}", token,
           info.vocabularySize - 1);
}

/// Keeps what the sequence shares with the prompt, but for the last token, whose logits are needed.
size_t rewindToCommonPrefix(Sequence &sequence, std::span<const Token> prompt) {
  const size_t common = std::ranges::mismatch(prompt, sequence.tokens()).in1 - prompt.begin();
  return sequence.rewind(std::min(common, prompt.size() - 1));
}

/// Leaves the logits that follow `tokens`, unless the reply is cancelled between two steps.
void prefill(Sequence &sequence, std::span<const Token> tokens, std::span<float> logits,
             const Sampler &sampler, Reply &reply) {
  for (; std::ssize(tokens) > abi::kStepRows; tokens = tokens.subspan(abi::kStepRows)) {
    sequence.append(tokens.first(abi::kStepRows));
    if (!reply.poll())
      return;
  }
  sequence.append(tokens, logits, sampler.shortlist());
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

Generation writeInOrder(Sequence &sequence, std::span<const Token> prompt, size_t width,
                        Sampler sampler, Reply reply, bool speculate) {
  Drafter drafter(prompt, reply.room());
  const size_t rows = speculate ? Drafter::kMostRows : 1;
  // Not filled, so the rows for drafts take no time or memory until there is one.
  const auto memory = std::make_unique_for_overwrite<float[]>(rows * width);
  const std::span logits(memory.get(), rows * width);

  const Clock::time_point start = Clock::now();
  const size_t cached = rewindToCommonPrefix(sequence, prompt);
  prefill(sequence, prompt.subspan(cached), logits.first(width), sampler, reply);
  const Clock::time_point prefilled = Clock::now();
  const DraftCounts counts = decode(sequence, logits, width, sampler, drafter, reply);

  Generation result = std::move(reply).finish();
  result.cachedTokens = cached;
  result.draftedTokens = counts.drafted;
  result.acceptedTokens = counts.accepted;
  result.promptSeconds = secondsBetween(start, prefilled);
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
  const TextCodec::State &codec = *model_.codec().state_;
  return generate(codec.asPrompt(codec.requireTokenizer().encode(prompt)), onText, options);
}

Generation Session::generate(std::span<const Token> prompt, const TextCallback &onText,
                             const GenerateOptions &options) {
  return run(prompt, onText, options, /*newText=*/false);
}

Generation Session::run(std::span<const Token> prompt, const TextCallback &onText,
                        const GenerateOptions &options, bool newText) {
  const PlanInfo &info = model_.plan().info();
  const TextCodec::State &codec = *model_.codec().state_;
  checkPrompt(prompt, info);

  int tokenLimit = info.vocabularySize;
  std::optional<TextStream> stream;
  if (codec.tokenizer || !options.stopStrings.empty()) {
    stream.emplace(codec.requireTokenizer(), DecodeOptions{.continuation = !newText});
    tokenLimit = std::min(tokenLimit, codec.tokenizer->size());
  }
  const SamplingOptions &sampling = options.sampling ? *options.sampling : codec.settings.sampling;
  Reply reply(std::move(stream), codec.settings.stopTokens, info.context - prompt.size(), onText,
              options);
  Generation result;
  if (!info.diffusion) {
    if (options.diffusion)
      fail("diffusion options were given, but {} is not a diffusion model", codec.name);
    result =
        writeInOrder(sequence_, prompt, info.vocabularySize, Sampler(sampling, tokenLimit, prompt),
                     std::move(reply), options.speculate);
  } else {
    const DiffusionOptions diffusion = options.diffusion.value_or(DiffusionOptions());
    if (std::exchange(blockLength_, diffusion.blockLength) != diffusion.blockLength)
      sequence_.rewind(0);
    Denoiser denoiser(model_, sequence_, prompt, diffusion, sampling, tokenLimit);
    result = writeInBlocks(denoiser, sequence_.size(), std::move(reply), options);
  }
  result.promptTokens = prompt.size();
  return result;
}

} // namespace rlx
