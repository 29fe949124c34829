#include "runtime/generation/Denoiser.h"
#include "runtime/support/Fail.h"
#include "runtime/tensors/Safetensors.h"
#include "tools/cli/Commands.h"
#include "tools/cli/Paths.h"
#include "tools/cli/Workload.h"

#include <fmt/format.h>

#include <algorithm>

namespace rlxc::cli {
namespace {

/// Logits go to the file in pieces of at most this size. All of them could take gigabytes.
constexpr size_t kLogitBufferBytes = 32 << 20;

template <class T> int64_t elementAt(rlx::Bytes bytes, size_t index) {
  T value;
  std::memcpy(&value, bytes.data() + index * sizeof value, sizeof value);
  return value;
}

std::vector<rlx::Token> readInputIds(const std::string &path, const rlx::PlanInfo &plan) {
  const std::string file = readArgumentFile(path);
  const auto tensors = rlx::parseSafetensors(std::as_bytes(std::span(file)), path);
  const auto found = tensors.find("input_ids");
  if (found == tensors.end())
    rlx::fail("{} has no tensor named input_ids", path);
  const rlx::TensorView &ids = found->second;
  if ((ids.type != "I32" && ids.type != "I64") || ids.shape.size() != 1 || ids.shape[0] == 0)
    rlx::fail("{}: input_ids is {} [{}], but must be I32 or I64 with the shape [T], and not empty",
              path, ids.type, fmt::join(ids.shape, ", "));
  if (ids.shape[0] > plan.context)
    rlx::fail("{}: input_ids has {} tokens, but the plan's context holds {}", path, ids.shape[0],
              plan.context);

  std::vector<rlx::Token> tokens(ids.shape[0]);
  for (size_t i = 0; i < tokens.size(); ++i) {
    const int64_t id =
        ids.type == "I32" ? elementAt<int32_t>(ids.bytes, i) : elementAt<int64_t>(ids.bytes, i);
    if (id < 0 || id >= plan.vocabularySize)
      rlx::fail("{}: the token id {} at position {} is out of range for a vocabulary of {}", path,
                id, i, plan.vocabularySize);
    tokens[i] = id;
  }
  return tokens;
}

void writeLogits(const rlx::Plan &plan, std::span<const rlx::Token> prompt, size_t chunk,
                 size_t blockLength, const std::string &path) {
  const int vocabulary = plan.info().vocabularySize;
  const rlx::SafetensorsWriter::Entry entry{"logits", "F32", {std::ssize(prompt), vocabulary}};
  rlx::SafetensorsWriter output(path, {&entry, 1});

  rlx::BlockFeeder feeder(plan, blockLength);
  chunk = feeder.wholeBlocks(std::min(kLogitBufferBytes / sizeof(float) / vocabulary, chunk));
  std::vector<float> logits;
  rlx::Sequence sequence(plan);
  for (size_t done = 0; done < prompt.size(); done += chunk) {
    const size_t rows = std::min(chunk, prompt.size() - done);
    logits.resize(rows * vocabulary);
    feeder.append(sequence, prompt.subspan(done, rows), logits);
    output.append(std::as_bytes(std::span(logits)));
  }
  output.commit();
}

std::vector<rlx::Token> greedyInOrder(const rlx::Plan &plan, std::span<const rlx::Token> prompt,
                                      size_t chunk, size_t count) {
  rlx::Sequence sequence(plan);
  for (; prompt.size() > chunk; prompt = prompt.subspan(chunk))
    sequence.append(prompt.first(chunk));
  std::vector<float> logits(plan.info().vocabularySize);
  std::vector<rlx::Token> tokens(count);
  for (rlx::Token &token : tokens) {
    sequence.append(prompt, logits);
    token = std::ranges::max_element(logits) - logits.begin();
    prompt = {&token, 1};
  }
  return tokens;
}

std::vector<rlx::Token> greedyInBlocks(const rlx::Model &model, std::span<const rlx::Token> prompt,
                                       size_t chunk, size_t count,
                                       const rlx::DiffusionOptions &options) {
  rlx::Sequence sequence(model.plan());
  rlx::Denoiser denoiser(model, sequence, prompt, options, {.temperature = 0},
                         model.plan().info().vocabularySize);
  std::vector<rlx::Token> tokens;
  while (tokens.size() < count)
    if (!denoiser.prefill(chunk))
      std::ranges::copy(denoiser.step(), std::back_inserter(tokens));
  tokens.resize(count);
  return tokens;
}

void writeGreedyTokens(const rlx::Model &model, std::span<const rlx::Token> prompt, size_t chunk,
                       const EvalArguments &arguments) {
  const rlx::Plan &plan = model.plan();
  const int count = *arguments.generate;
  const std::optional<rlx::DiffusionOptions> diffusion = arguments.diffusion.optionsFor(plan);
  // Without diffusion the last token is never fed, so it needs no room.
  if (std::ssize(prompt) + count - (diffusion ? 0 : 1) > plan.info().context)
    rlx::fail("{} tokens of input and {} to generate do not fit in the plan's context of {}",
              prompt.size(), count, plan.info().context);
  const rlx::SafetensorsWriter::Entry entry{"tokens", "I32", {count}};
  rlx::SafetensorsWriter output(arguments.output, {&entry, 1});
  const std::vector<rlx::Token> tokens =
      diffusion ? greedyInBlocks(model, prompt, chunk, count, *diffusion)
                : greedyInOrder(plan, prompt, chunk, count);
  output.append(std::as_bytes(std::span(tokens)));
  output.commit();
}

} // namespace

void evalCommand(const EvalArguments &arguments) {
  checkKeepsInputs(arguments.output, {arguments.plan, arguments.input});
  const rlx::Model model = rlx::Model::load(planPath(arguments.plan), arguments.load);
  const rlx::Plan &plan = model.plan();
  const std::vector<rlx::Token> prompt = readInputIds(arguments.input, plan.info());
  const size_t chunk = arguments.chunk.value_or(plan.info().context);
  if (arguments.generate)
    writeGreedyTokens(model, prompt, chunk, arguments);
  else
    writeLogits(plan, prompt, chunk, arguments.diffusion.blockLengthFor(plan), arguments.output);
  noteExpertUse(plan);
}

} // namespace rlxc::cli
