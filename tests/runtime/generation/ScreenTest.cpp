#include "compiler/Compiler.h"
#include "rlx/rlx.h"
#include "runtime/sampling/Sampler.h"
#include "runtime/support/File.h"
#include "runtime/tensors/Safetensors.h"
#include "tests/runtime/generation/ModelFolder.h"

#include <catch2/catch.hpp>

#include <random>
#include <regex>

using namespace rlx;
using namespace rlx::test;

namespace {

/// Large enough for a screen, and not a whole number of panels.
constexpr int kVocabulary = 20'011;

/// A tiny Gemma whose tied embedding is replaced by a large one.
Model compileWide(const std::string &name, const std::string &precision) {
  const ModelFolder folder(name);
  const std::string stored = readFile(folder / "model.safetensors");
  auto tensors = parseSafetensors(std::as_bytes(std::span(stored)), name);
  TensorView &embedding = tensors.at("model.embed_tokens.weight");
  std::vector<float> numbers(kVocabulary * embedding.shape[1]);
  std::mt19937 random(1);
  std::normal_distribution<float> normal(0, 0.06);
  std::ranges::generate(numbers, [&] { return normal(random); });
  embedding = {"F32", {kVocabulary, embedding.shape[1]}, std::as_bytes(std::span(numbers))};

  std::vector<SafetensorsWriter::Entry> entries;
  entries.reserve(tensors.size());
  for (const auto &[tensor, view] : tensors)
    entries.push_back({tensor, view.type, view.shape});
  SafetensorsWriter writer(folder / "model.safetensors", entries);
  for (const auto &[tensor, view] : tensors)
    writer.append(view.bytes);
  writer.commit();
  folder.write("config.json",
               std::regex_replace(readFile(folder / "config.json"), std::regex("_size\": 512"),
                                  "_size\": " + std::to_string(kVocabulary)));
  for (const char *file : {"tokenizer.json", "tokenizer_config.json", "chat_template.jinja"})
    folder.remove(file);
  rlxc::compile(folder.path(), folder / "plan.rlx", {.precision = precision});
  return Model::load(folder / "plan.rlx", {.threads = 2});
}

void checkLogits(const Plan &plan, const Shortlist &shortlist, std::span<const Token> tokens) {
  std::vector<float> exact(tokens.size() * kVocabulary);
  std::vector<float> screened(exact.size());
  Sequence(plan).append(tokens, exact);
  Sequence(plan).append(tokens, screened, shortlist);
  for (size_t first = 0; first < exact.size(); first += kVocabulary) {
    std::vector<float> counted(&exact[first], &exact[first] + shortlist.tokenLimit);
    for (const std::span<const Token> ids : {shortlist.adjusted, tokens})
      for (const Token token : ids)
        counted[token] = -INFINITY;
    std::ranges::nth_element(counted, counted.begin() + shortlist.best - 1, std::greater());
    const float least = counted[shortlist.best - 1];
    int bounded = 0;
    int wrong = 0;
    for (size_t index = first; index < first + kVocabulary; ++index) {
      bounded += screened[index] != exact[index];
      wrong += screened[index] != exact[index] &&
               !(exact[index] < screened[index] && screened[index] < least);
    }
    for (const Token token : shortlist.adjusted)
      wrong += shortlist.adjustedMayRise && screened[first + token] != exact[first + token];
    CHECK(wrong == 0);
    CHECK(bounded > kVocabulary / 2);
  }
}

/// What sampling from all logits gives, one step at a time.
std::vector<Token> plainTokens(const Plan &plan, std::vector<Token> tokens,
                               const SamplingOptions &options, size_t count) {
  Sampler sampler(options, kVocabulary, tokens);
  Sequence sequence(plan);
  std::vector<float> logits(kVocabulary);
  for (size_t step = 0; step < count; ++step) {
    sequence.append(std::span(tokens).subspan(sequence.size()), logits);
    tokens.push_back(sampler.sample(logits));
  }
  return {tokens.end() - count, tokens.end()};
}

} // namespace

TEST_CASE("A screened head gives the best logits exactly, and so the tokens of the plain path") {
  // Gemma 2 has a softcap after its head.
  const auto [name, precision] = GENERATE(
      table<std::string, std::string>({{"gemma3", "f32"}, {"gemma2", "bf16"}, {"gemma3", "q8"}}));
  CAPTURE(name, precision);
  const Model model = compileWide(name, precision);
  const std::vector<Token> prompt = {2, 77, 9000, 18'000, 77, 9000};

  const std::vector<Token> adjusted = {5, 4097, 17'000};
  for (const size_t rows : {1, 2, 5})
    for (const int best : {1, 4})
      checkLogits(model.plan(), {best, 19'000, adjusted, rows == 2}, std::span(prompt).first(rows));

  for (const SamplingOptions &options : std::vector<SamplingOptions>{
           {.temperature = 0},
           {.repetitionPenalty = 1.5, .frequencyPenalty = 0.5, .temperature = 0},
           {.logitBias = {{123, 3}, {20'010, 2.5}}, .temperature = 0.5, .topK = 8, .seed = 1},
           {.presencePenalty = -1, .topK = 20, .topP = 0.9, .seed = 2},
           {.topP = 0.5, .seed = 3}}) {
    const GenerateOptions asked{.maxTokens = 60, .sampling = options, .ignoreStopTokens = true};
    CHECK(Session(model).generate(prompt, {}, asked).tokens ==
          plainTokens(model.plan(), prompt, options, 60));
  }
}
