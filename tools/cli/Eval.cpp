#include "runtime/support/Fail.h"
#include "runtime/tensors/Safetensors.h"
#include "tools/cli/Commands.h"
#include "tools/cli/Paths.h"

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
                 const std::string &path) {
  const int vocabulary = plan.info().vocabularySize;
  const rlx::SafetensorsWriter::Entry entry{"logits", "F32", {std::ssize(prompt), vocabulary}};
  rlx::SafetensorsWriter output(path, {&entry, 1});

  chunk = std::clamp<size_t>(kLogitBufferBytes / sizeof(float) / vocabulary, 1, chunk);
  std::vector<float> logits;
  rlx::Sequence sequence(plan);
  for (size_t done = 0; done < prompt.size(); done += chunk) {
    const size_t rows = std::min(chunk, prompt.size() - done);
    logits.resize(rows * vocabulary);
    sequence.append(prompt.subspan(done, rows), logits);
    output.append(std::as_bytes(std::span(logits)));
  }
  output.commit();
}

void writeGreedyTokens(const rlx::Plan &plan, std::span<const rlx::Token> prompt, size_t chunk,
                       int count, const std::string &path) {
  // The last token is never fed back, so it needs no room.
  if (std::ssize(prompt) + count - 1 > plan.info().context)
    rlx::fail("{} tokens of input and {} to generate do not fit in the plan's context of {}",
              prompt.size(), count, plan.info().context);
  const rlx::SafetensorsWriter::Entry entry{"tokens", "I32", {count}};
  rlx::SafetensorsWriter output(path, {&entry, 1});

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
  output.append(std::as_bytes(std::span(tokens)));
  output.commit();
}

} // namespace

void evalCommand(const EvalArguments &arguments) {
  checkKeepsInputs(arguments.output, {arguments.plan, arguments.input});
  const rlx::Plan plan = rlx::Plan::load(planPath(arguments.plan), {.threads = arguments.threads});
  const std::vector<rlx::Token> prompt = readInputIds(arguments.input, plan.info());
  const size_t chunk = arguments.chunk.value_or(prompt.size());
  if (arguments.generate)
    writeGreedyTokens(plan, prompt, chunk, *arguments.generate, arguments.output);
  else
    writeLogits(plan, prompt, chunk, arguments.output);
}

} // namespace rlxc::cli
