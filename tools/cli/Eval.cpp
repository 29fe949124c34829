#include "rlx/Network.h"
#include "runtime/generation/Denoiser.h"
#include "runtime/generation/PromptFeeder.h"
#include "runtime/media/Kinds.h"
#include "runtime/support/Fail.h"
#include "runtime/tensors/Safetensors.h"
#include "tools/cli/Commands.h"
#include "tools/cli/Encode.h"
#include "tools/cli/MediaFiles.h"
#include "tools/cli/Paths.h"
#include "tools/cli/Workload.h"

#include <fmt/format.h>

#include <algorithm>

namespace rlxc::cli {
namespace {

/// Logits go to the file in pieces of this size, or of one image. All could take gigabytes.
constexpr size_t kLogitBufferBytes = 32 << 20;

template <class T> int64_t elementAt(rlx::Bytes bytes, size_t index) {
  T value;
  std::memcpy(&value, bytes.data() + index * sizeof value, sizeof value);
  return value;
}

std::vector<rlx::Token> readInputIds(const std::string &path, const rlx::Model &model) {
  const rlx::PlanInfo &plan = model.plan().info();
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
    const auto isPlaceholder = [&](rlx::MediaKind kind) { return model.placeholder(kind) == id; };
    if ((id < 0 || id >= plan.vocabularySize) &&
        std::ranges::none_of(rlx::kMediaKinds, isPlaceholder))
      rlx::fail("{}: the token id {} at position {} is out of range for a vocabulary of {}", path,
                id, i, plan.vocabularySize);
    tokens[i] = id;
  }
  return tokens;
}

void writeLogits(const rlx::Plan &plan, rlx::PromptFeeder &feeder, size_t chunk, size_t blockLength,
                 const std::string &path) {
  const std::span<const rlx::Token> prompt = feeder.tokens();
  const int vocabulary = plan.info().vocabularySize;
  const rlx::SafetensorsWriter::Entry entry{"logits", "F32", {std::ssize(prompt), vocabulary}};
  rlx::SafetensorsWriter output(path, {&entry, 1});

  rlx::BlockFeeder blocks(plan, blockLength);
  chunk = blocks.wholeBlocks(std::min(kLogitBufferBytes / sizeof(float) / vocabulary, chunk));
  std::vector<float> logits;
  rlx::Sequence sequence(plan);
  while (sequence.size() < prompt.size()) {
    const size_t rows = feeder.chunkAt(sequence.size(), chunk);
    logits.resize(rows * vocabulary);
    if (plan.info().diffusion)
      blocks.append(sequence, prompt.subspan(sequence.size(), rows), logits);
    else
      feeder.feed(sequence, rows, logits);
    output.append(std::as_bytes(std::span(logits)));
  }
  output.commit();
}

std::vector<rlx::Token> greedyInOrder(const rlx::Plan &plan, rlx::PromptFeeder &feeder,
                                      size_t chunk, size_t count) {
  rlx::Sequence sequence(plan);
  std::vector<float> logits(plan.info().vocabularySize);
  while (const size_t rows = feeder.chunkAt(sequence.size(), chunk)) {
    const bool isLast = sequence.size() + rows == feeder.tokens().size();
    feeder.feed(sequence, rows, isLast ? logits : std::span<float>());
  }
  std::vector<rlx::Token> tokens;
  while (tokens.size() < count) {
    if (!tokens.empty())
      sequence.append({&tokens.back(), 1}, logits);
    tokens.push_back(std::ranges::max_element(logits) - logits.begin());
  }
  return tokens;
}

std::vector<rlx::Token> greedyInBlocks(const rlx::Model &model, std::span<const rlx::Token> prompt,
                                       size_t chunk, size_t count,
                                       const rlx::DiffusionOptions &options) {
  const rlx::Plan &plan = model.plan();
  const int vocabulary = plan.info().vocabularySize;
  rlx::Sequence sequence(plan);
  rlx::Denoiser denoiser(model, prompt, options, {.temperature = 0}, vocabulary);
  denoiser.start(sequence);
  while (denoiser.inPrompt()) {
    const rlx::Feed feed = denoiser.promptFeed(chunk);
    plan.forward({&feed, 1});
    denoiser.tookPrompt();
  }
  std::vector<rlx::Token> tokens;
  std::vector<float> logits;
  while (tokens.size() < count) {
    rlx::Feed feed = denoiser.blockFeed();
    logits.resize(feed.asked.size() * vocabulary);
    feed.logits = logits;
    plan.forward({&feed, 1});
    std::ranges::copy(denoiser.take(logits), std::back_inserter(tokens));
  }
  tokens.resize(count);
  return tokens;
}

void writeGreedyTokens(const rlx::Model &model, rlx::PromptFeeder &feeder, size_t chunk,
                       const EvalArguments &arguments) {
  const std::span<const rlx::Token> prompt = feeder.tokens();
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
                : greedyInOrder(plan, feeder, chunk, count);
  output.append(std::as_bytes(std::span(tokens)));
  output.commit();
}

/// The dimensions of a network's input that count its rows.
std::vector<int64_t> leadingShape(const rlx::PlanInfo::Network &network,
                                  const rlx::PlanInfo::Port &port, const rlx::TensorView &tensor,
                                  const std::string &path) {
  const std::vector<int64_t> &shape = tensor.shape;
  if (tensor.type != "F32" || shape.empty() || shape.back() != port.width ||
      (!network.independent && shape.size() != 2))
    rlx::fail("{}: {} is {} [{}], but must be F32 with the shape [rows, {}]", path, port.name,
              tensor.type, fmt::join(shape, ", "), port.width);
  return {shape.begin(), shape.end() - 1};
}

void evalNetwork(const rlx::Network &network, const EvalArguments &arguments) {
  if (!arguments.input || !arguments.media.files.empty() || arguments.media.imageTokens)
    throw UsageError(fmt::format("{} is a network, which takes only -i", arguments.plan));
  const std::string &path = *arguments.input;
  const std::string file = readArgumentFile(path);
  const auto tensors = rlx::parseSafetensors(std::as_bytes(std::span(file)), path);
  const rlx::PlanInfo::Network &info = network.info();
  std::vector<std::vector<float>> aligned;
  rlx::Network::Inputs inputs;
  std::vector<int64_t> shape;
  for (const rlx::PlanInfo::Port &port : info.inputs) {
    const auto found = tensors.find(port.name);
    if (found == tensors.end())
      rlx::fail("{} has no tensor named {}, which must be F32 with the shape [rows, {}]", path,
                port.name, port.width);
    const std::vector<int64_t> leading = leadingShape(info, port, found->second, path);
    if (!inputs.empty() && leading != shape)
      rlx::fail("{}: {} has [{}] rows, but {} has [{}]", path, port.name, fmt::join(leading, ", "),
                info.inputs[0].name, fmt::join(shape, ", "));
    shape = leading;
    const std::span values(aligned.emplace_back(found->second.bytes.size() / sizeof(float)));
    std::ranges::copy(found->second.bytes, std::as_writable_bytes(values).begin());
    inputs[port.name] = values;
  }
  if (network.plan().info().encoder->pooled)
    shape = {1};
  shape.push_back(info.output.width);
  const rlx::SafetensorsWriter::Entry entry{info.output.name, "F32", shape};
  rlx::SafetensorsWriter output(arguments.output, {&entry, 1});
  const std::vector<float> result = network.run(inputs);
  output.append(std::as_bytes(std::span(result)));
  output.commit();
}

} // namespace

void evalCommand(const EvalArguments &arguments) {
  if (!arguments.input && arguments.media.files.empty())
    throw UsageError("eval needs --input, or for an encoder its files");
  std::vector<std::filesystem::path> inputs = {arguments.plan, arguments.input.value_or("")};
  for (const MediaFlags::File &file : arguments.media.files)
    inputs.emplace_back(file.path);
  checkKeepsInputs(arguments.output, inputs);
  checkFilesExist(arguments.media);
  const rlx::Model model = rlx::Model::load(planPath(arguments.plan), arguments.load);
  const rlx::Plan &plan = model.plan();
  arguments.kinds.check(plan);
  if (plan.info().network)
    return evalNetwork(rlx::Network(plan, arguments.plan), arguments);
  if (plan.info().encoder)
    return evalEncoder(plan, arguments);
  if (!arguments.input)
    throw UsageError("a language model needs --input, with the placeholders of any media");
  const std::vector<rlx::Token> prompt = readInputIds(*arguments.input, model);
  const std::vector<rlx::Medium> media = prepareMedia(model, arguments.media);
  rlx::PromptFeeder feeder(model, prompt, media);
  const size_t chunk = arguments.chunk.value_or(plan.info().context);
  if (arguments.generate)
    writeGreedyTokens(model, feeder, chunk, arguments);
  else
    writeLogits(plan, feeder, chunk, arguments.diffusion.blockLengthFor(plan), arguments.output);
  noteExpertUse(plan);
}

} // namespace rlxc::cli
