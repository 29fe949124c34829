#include "compiler/Compiler.h"
#include "rlx/rlx.h"
#include "tests/runtime/generation/ModelFolder.h"
#include "tests/support/Allocations.h"

#include <catch2/catch.hpp>

#include <cmath>

using namespace rlx;
using namespace rlx::test;
using Catch::Contains;
using Tokens = std::vector<Token>;

namespace {

constexpr size_t kContext = 603;
constexpr Token kMask = 4;
constexpr DiffusionOptions kSmall{.blockLength = 8, .steps = 6, .threshold = 0.5F};

Model compile(const ModelFolder &folder) {
  rlxc::compile(folder.path(), folder / "plan.rlx", {.context = kContext});
  return Model::load(folder / "plan.rlx", {.threads = 1});
}

const Model &llada() {
  static const Model model = compile(ModelFolder("llada2"));
  return model;
}

/// Without a tokenizer, any id may be chosen.
const Model &bare() {
  static const Model model = [] {
    const ModelFolder folder("llada2");
    folder.remove("tokenizer.json");
    return compile(folder);
  }();
  return model;
}

Tokens someTokens(size_t count) {
  Tokens tokens(count);
  for (size_t i = 0; i < count; ++i)
    tokens[i] = 14 + i * 37 % 300;
  return tokens;
}

GenerateOptions exactly(size_t tokens, DiffusionOptions diffusion = kSmall) {
  diffusion.maskToken = kMask;
  return {.maxTokens = tokens, .ignoreStopTokens = true, .diffusion = diffusion};
}

struct Guess {
  double confidence;
  size_t place;
  Token token;
};

/// For each place from `first` on, from a forward pass over the whole text with an empty cache.
std::vector<Guess> guess(const Tokens &text, size_t first, size_t blockLength) {
  const Plan &plan = bare().plan();
  const size_t width = plan.info().vocabularySize;
  std::vector<Span> spans;
  for (size_t at = 0; at < text.size(); at += blockLength)
    spans.push_back({at, std::min(blockLength, text.size() - at)});
  std::vector<float> logits((text.size() - first) * width);
  Sequence sequence(plan);
  const Feed feed{.sequence = &sequence, .tokens = text, .logits = logits, .spans = spans};
  plan.forward({&feed, 1});

  std::vector<Guess> guesses;
  for (size_t place = first; place < text.size(); ++place) {
    const std::span row(&logits[(place - first) * width], width);
    double total = 0;
    for (const float logit : row)
      total += std::exp(double{logit});
    row[kMask] = -INFINITY;
    const auto best = std::ranges::max_element(row);
    guesses.push_back({std::exp(double{*best}) / total, place, Token(best - row.begin())});
  }
  return guesses;
}

struct Uncached {
  Tokens tokens;
  size_t steps = 0;
  size_t edits = 0;
};

/// Greedy block diffusion as published, with no cache and no streaming.
Uncached uncached(Tokens text, size_t count, const DiffusionOptions &options) {
  Uncached result;
  const size_t prompt = text.size();
  const size_t length = options.blockLength;
  while (text.size() < prompt + count) {
    const size_t first = text.size();
    text.resize(std::min((first / length + 1) * length, kContext), kMask);
    for (int step = 0, post = 0;; ++step) {
      const bool full = std::count(text.begin() + first, text.end(), kMask) == 0;
      if (full && (!options.editingThreshold || ++post > options.maxPostSteps))
        break;
      std::vector<Guess> guesses = guess(text, first, length);
      std::ranges::sort(guesses, std::greater(), &Guess::confidence);
      int quota = length / options.steps + (step < int(length % options.steps));
      const Tokens before = text;
      for (const auto &[confidence, place, token] : guesses) {
        const bool masked = text[place] == kMask;
        if (masked ? quota-- > 0 || confidence > options.threshold
                   : confidence > options.editingThreshold.value_or(2)) {
          result.edits += !masked && token != text[place];
          text[place] = token;
        }
      }
      ++result.steps;
      if (text == before)
        break;
    }
  }
  result.tokens.assign(text.begin() + prompt, text.begin() + prompt + count);
  return result;
}

} // namespace

TEST_CASE("prompts that end before, on and after a block's edge continue as without a cache") {
  const size_t length = GENERATE(1, 7, 8, 9, 15, 16, 17, 127, 128, 129);
  const DiffusionOptions options = GENERATE(
      DiffusionOptions(kSmall), DiffusionOptions{.blockLength = 8, .steps = 3, .threshold = 1},
      DiffusionOptions{.blockLength = 8, .steps = 20, .threshold = 0.3F});
  const size_t count = 24 - length % 8;
  const Uncached expected = uncached(someTokens(length), count, options);
  const Generation result =
      Session(bare()).generate(someTokens(length), {}, exactly(count, options));
  CHECK(result.tokens == expected.tokens);
  CHECK(result.diffusionSteps == expected.steps);
  CHECK(result.finishReason == FinishReason::Length);
}

TEST_CASE("a reply's tokens do not depend on its limit") {
  const Tokens whole = uncached(someTokens(5), 11, kSmall).tokens;
  for (size_t count = 0; count <= whole.size(); ++count)
    CHECK(Session(bare()).generate(someTokens(5), {}, exactly(count)).tokens ==
          Tokens(whole.begin(), whole.begin() + count));
}

TEST_CASE("the last block is as long as the context allows") {
  const size_t room = GENERATE(0, 1, 5);
  const Tokens prompt = someTokens(kContext - room);
  const Generation result = Session(bare()).generate(prompt, {}, exactly(100));
  CHECK(result.tokens == uncached(prompt, room, kSmall).tokens);
  CHECK(result.finishReason == FinishReason::Length);
}

TEST_CASE("masks in a prompt stay, and a reply has none") {
  Tokens prompt = someTokens(13);
  prompt[2] = prompt[9] = prompt[12] = kMask;
  GenerateOptions options = exactly(11);
  CHECK(Session(bare()).generate(prompt, {}, options).tokens ==
        uncached(prompt, 11, kSmall).tokens);

  options.sampling = {.logitBias = {{kMask, 1000}}, .temperature = GENERATE(0.0F, 1.0F)};
  const Generation result = Session(bare()).generate(prompt, {}, options);
  CHECK(result.tokens.size() == 11);
  CHECK(std::ranges::count(result.tokens, kMask) == 0);
}

TEST_CASE("editing replaces tokens of the open block, and never the prompt's") {
  DiffusionOptions options = kSmall;
  options.editingThreshold = GENERATE(0.0F, 0.5F, 1.0F);
  options.maxPostSteps = GENERATE(0, 2, 16);
  const Uncached expected = uncached(someTokens(11), 29, options);
  CHECK((expected.edits > 0) == (options.editingThreshold < 1));
  const Generation result = Session(bare()).generate(someTokens(11), {}, exactly(29, options));
  CHECK(result.tokens == expected.tokens);
  CHECK(result.diffusionSteps == expected.steps);
}

TEST_CASE("a text ends at its first end token, once all before it is filled in") {
  GenerateOptions options = exactly(40);
  options.diffusion->threshold = 1;
  int endsOutOfOrder = 0;
  for (uint64_t seed = 0; seed < 12; ++seed) {
    options.sampling = {.logitBias = {{kEos, 18}}, .temperature = 3, .seed = seed};
    options.ignoreStopTokens = true;
    options.onBlock = {};
    Tokens expected = Session(llada()).generate(someTokens(9), {}, options).tokens;
    const auto end = std::ranges::find_first_of(expected, Tokens{kEos, kEndOfTurn});
    REQUIRE(end != expected.end());
    expected.erase(end + 1, expected.end());

    options.ignoreStopTokens = false;
    size_t stepsAfterTheEnd = 0;
    options.onBlock = [&](const BlockState &block) {
      stepsAfterTheEnd += block.position + block.settled >= 9 + expected.size();
      endsOutOfOrder += std::ranges::count(block.tokens.subspan(block.settled), kEos) > 0;
    };
    const Generation result = Session(llada()).generate(someTokens(9), {}, options);
    CHECK(result.tokens == expected);
    CHECK(result.finishReason == FinishReason::Stop);
    CHECK(stepsAfterTheEnd == 1);
  }
  CHECK(endsOutOfOrder > 0);
}

TEST_CASE("text streams as it becomes final") {
  GenerateOptions options = exactly(37);
  const bool edits = GENERATE(false, true);
  if (edits)
    options.diffusion->editingThreshold = 0.3F;
  const Tokens prompt = someTokens(11);
  Tokens settled = prompt;
  std::string streamed;
  size_t steps = 0;
  size_t partial = 0;
  options.onBlock = [&](const BlockState &block) {
    ++steps;
    REQUIRE(block.position % 8 == 0);
    const size_t known = settled.size() - block.position;
    REQUIRE(std::equal(settled.begin() + block.position, settled.end(), block.tokens.begin()));
    settled.insert(settled.end(), block.tokens.begin() + known,
                   block.tokens.begin() + block.settled);
    partial += block.settled > known && block.settled < 8;
    // Only an unfinished character is held back.
    const std::string text = llada().codec().decode(std::span(settled).subspan(prompt.size()));
    REQUIRE((text == streamed || text == streamed + "\uFFFD"));
  };
  const Generation result = Session(llada()).generate(
      prompt, [&](std::string_view piece) { streamed += piece; }, options);
  CHECK(result.text == streamed);
  CHECK(result.tokens == Tokens(settled.begin() + prompt.size(), settled.end()));
  CHECK(result.diffusionSteps == steps);
  CHECK((partial == 0) == edits);
}

TEST_CASE("stop strings and cancelling end a reply within a step") {
  Session session(llada());
  GenerateOptions options = exactly(40);
  const Generation whole = session.generate(someTokens(9), {}, options);

  for (int calls = 1; calls < 6; ++calls) {
    int left = calls;
    const Generation cut =
        session.generate(someTokens(9), [&](std::string_view) { return --left > 0; }, options);
    CHECK(cut.finishReason == FinishReason::Cancelled);
    CHECK(left == 0);
    CHECK(cut.diffusionSteps <= size_t(calls));
    CHECK(whole.text.starts_with(cut.text));
  }

  const size_t at = whole.text.find_first_of("abcdefghijklmnopqrstuvwxyz", whole.text.size() / 2);
  options.stopStrings = {whole.text.substr(at, 1)};
  const Generation stopped = session.generate(someTokens(9), {}, options);
  CHECK(stopped.text == whole.text.substr(0, whole.text.find(options.stopStrings[0])));
  CHECK(stopped.finishReason == FinishReason::Stop);
}

TEST_CASE("a later prompt reuses whole blocks of the same length") {
  Session session(bare());
  const auto cachedFor = [&](const Tokens &prompt, const DiffusionOptions &options) {
    const Generation result = session.generate(prompt, {}, exactly(13, options));
    CHECK(result.tokens == uncached(prompt, 13, options).tokens);
    return result.cachedTokens;
  };
  Tokens text = someTokens(19);
  CHECK(cachedFor(text, kSmall) == 0);
  CHECK(cachedFor(text, kSmall) == 16);
  // The reply ends at 32, and its last block was never fed in its final form.
  std::ranges::copy(uncached(text, 13, kSmall).tokens, std::back_inserter(text));
  text.resize(37, 20);
  CHECK(cachedFor(text, kSmall) == 24);
  text[15] = 21;
  CHECK(cachedFor(text, kSmall) == 8);
  CHECK(cachedFor(text, {.blockLength = 4}) == 0);
  CHECK(cachedFor(Tokens(text.begin(), text.begin() + 12), {.blockLength = 4}) == 12);
}

TEST_CASE("a chat with the default options goes on from its cache") {
  Chat chat(llada());
  const GenerateOptions options{.maxTokens = 20, .ignoreStopTokens = true};
  const Generation first = chat.send(std::string(70, '?'), {}, options);
  Chat fresh(llada(), chat.messages());
  const Generation second = chat.send("Why", {}, options);
  CHECK(second.cachedTokens == first.promptTokens / 32 * 32);
  CHECK(second.cachedTokens > 0);
  CHECK(second.tokens == fresh.send("Why", {}, options).tokens);
}

TEST_CASE("diffusion steps allocate nothing") {
  GenerateOptions options = exactly(60);
  options.sampling = {.topK = 40, .topP = 0.9F, .seed = 1};
  options.diffusion->editingThreshold = 0.9F;
  std::vector<size_t> counts;
  counts.reserve(1000);
  options.onBlock = [&](const BlockState &) { counts.push_back(allocationCount()); };
  Session(llada()).generate(someTokens(35), {}, options);
  REQUIRE(counts.size() > 8);
  CHECK(counts.back() == counts.front());
}

TEST_CASE("what diffusion cannot do is an error") {
  const auto run = [](const Model &model, const GenerateOptions &options) {
    Session(model).generate(someTokens(3), {}, options);
  };
  CHECK_THROWS_WITH(run(llada(), {.sampling = {{.presencePenalty = 1}}}), Contains("penalty"));
  CHECK_THROWS_WITH(run(llada(), exactly(1, {.blockLength = 0})), Contains("block length"));
  CHECK_THROWS_WITH(run(llada(), exactly(1, {.steps = 0})), Contains("steps"));
  CHECK_THROWS_WITH(run(llada(), exactly(1, {.threshold = NAN})), Contains("threshold"));
  CHECK_THROWS_WITH(run(bare(), {}), Contains("156895") && Contains("--mask-id"));
  CHECK_THROWS_WITH(run(compile(ModelFolder("llama")), exactly(1)), Contains("not a diffusion"));
}
