#include "compiler/Compiler.h"
#include "rlx/rlx.h"
#include "runtime/generation/Drafter.h"
#include "tests/runtime/generation/ModelFolder.h"

#include <catch2/catch.hpp>

#include <random>

using namespace rlx;
using namespace rlx::test;
using Catch::Contains;

namespace {

constexpr int kContext = 700;

Model compile(const ModelFolder &folder) {
  rlxc::compile(folder.path(), folder / "plan.rlx", {.context = kContext});
  return Model::load(folder / "plan.rlx", {.threads = 1});
}

/// Gemma has sliding windows, which forget; Llama has none.
const Model &gemma() {
  static const Model model = compile(ModelFolder("gemma3"));
  return model;
}
const Model &llama() {
  static const Model model = compile(ModelFolder("llama"));
  return model;
}

/// Random weights would stop anywhere.
GenerateOptions exactly(size_t tokens) { return {.maxTokens = tokens, .ignoreStopTokens = true}; }

std::vector<Token> someTokens(size_t count) {
  std::vector<Token> tokens(count);
  for (size_t i = 0; i < count; ++i)
    tokens[i] = 14 + i * 37 % 400;
  return tokens;
}

/// Checks that speculation changes nothing but the number of steps, and sums up its results.
struct SpeculationCheck {
  void operator()(const Model &model, std::span<const Token> prompt, GenerateOptions options) {
    // Kept between prompts, so that it also goes on from a cache that holds a rejected draft.
    if (!session)
      session.emplace(model);
    const Generation fast = session->generate(prompt, {}, options);
    options.speculate = false;
    const Generation plain = Session(model).generate(prompt, {}, options);
    REQUIRE(fast.tokens == plain.tokens);
    REQUIRE(fast.text == plain.text);
    REQUIRE(fast.finishReason == plain.finishReason);
    REQUIRE(plain.draftedTokens == 0);
    accepted += fast.acceptedTokens;
    rejected += fast.draftedTokens - fast.acceptedTokens;
    ++endings[fast.finishReason];
  }

  std::optional<Session> session;
  size_t accepted = 0;
  size_t rejected = 0;
  std::map<FinishReason, int> endings;
};

/// Chooses among few tokens, and mostly the first, so that drafts are often right but not always.
SamplingOptions fewTokens(uint64_t seed) {
  return {.logitBias = {{300, 104}, {301, 101}, {302, 101}},
          .repetitionPenalty = 1.01F,
          .presencePenalty = 0.2F,
          .frequencyPenalty = 0.004F,
          .temperature = 1,
          .seed = seed};
}

} // namespace

TEST_CASE("greedy generation takes the best token of each step") {
  const Model &model = gemma();
  const std::vector<Token> tokens = someTokens(600);
  std::string streamed;
  const Generation result = Session(model).generate(
      tokens, [&](std::string_view piece) { streamed += piece; }, exactly(12));

  Sequence sequence(model.plan());
  std::vector<float> logits(model.plan().info().vocabularySize);
  sequence.append(tokens, logits);
  for (const Token token : result.tokens) {
    REQUIRE(token == std::ranges::max_element(logits) - logits.begin());
    sequence.append({&token, 1}, logits);
  }
  CHECK(result.tokens.size() == 12);
  CHECK(result.finishReason == FinishReason::Length);
  CHECK(result.promptTokens == 600);
  CHECK(result.text == streamed);
  CHECK(result.text == model.codec().decode(result.tokens));
}

TEST_CASE("a raw prompt gets exactly one BOS") {
  const size_t expected = gemma().codec().encode("the plan").size();
  CHECK(Session(gemma()).generate("the plan", {}, exactly(0)).promptTokens == expected);
  CHECK(Session(gemma()).generate("<bos>the plan", {}, exactly(0)).promptTokens == expected);
}

TEST_CASE("a seed repeats a sampled text") {
  Session session(gemma());
  const auto sample = [&](uint64_t seed) {
    GenerateOptions options = exactly(20);
    options.sampling = SamplingOptions{.temperature = 5, .seed = seed};
    return session.generate("the", {}, options).tokens;
  };
  CHECK(sample(1) == sample(1));
  CHECK(sample(1) != sample(2));
}

TEST_CASE("the end of a turn, or the callback, ends generation") {
  Session session(gemma());
  const GenerateOptions endOfTurn{.sampling = SamplingOptions{.logitBias = {{kEndOfTurn, 1e6F}}}};
  const Generation stopped = session.generate("the", {}, endOfTurn);
  CHECK(stopped.finishReason == FinishReason::Stop);
  CHECK(stopped.tokens == std::vector{kEndOfTurn});
  CHECK(stopped.text.empty());

  int calls = 0;
  const Generation cancelled =
      session.generate("the", [&](std::string_view) { return ++calls < 3; }, exactly(9));
  CHECK(cancelled.finishReason == FinishReason::Cancelled);
  CHECK(cancelled.tokens.size() == 3);

  const Generation early =
      session.generate(someTokens(600), [](std::string_view) { return false; });
  CHECK(early.finishReason == FinishReason::Cancelled);
  CHECK(early.tokens.empty());
}

TEST_CASE("the context is a limit, and nothing is cut silently") {
  Session session(gemma());
  CHECK_THROWS_WITH(session.generate(someTokens(kContext + 1)), Contains("701") && Contains("700"));
  CHECK_THROWS_WITH(session.generate(std::vector<Token>{}), Contains("empty"));
  CHECK_THROWS_WITH(session.generate(std::vector<Token>{512}), Contains("512"));
  for (const size_t room : {3, 0}) {
    const Generation result = session.generate(someTokens(kContext - room), {}, exactly(50));
    CHECK(result.tokens.size() == room);
    CHECK(result.finishReason == FinishReason::Length);
  }
}

TEST_CASE("a next turn computes only what is new, and says what a fresh chat would") {
  const Model &model = GENERATE(true, false) ? gemma() : llama();
  Chat chat(model, {{"system", "Be brief."}});
  const Generation first = chat.send(std::string(150, '7'), {}, exactly(200));
  REQUIRE(chat.messages().size() == 3);
  CHECK(chat.messages()[2].content == first.text);

  chat.messages()[2].content = "Rewritten"; // Far behind any sliding window.
  Chat fresh(model, chat.messages());
  const Generation second = chat.send("Why?", {}, exactly(10));
  CHECK(first.cachedTokens == 0);
  // The template prompts with the role "model", but writes "assistant" in the history.
  const size_t role = model.codec().encode("model\n").size() - model.codec().encode("").size();
  CHECK(second.cachedTokens == first.promptTokens - role);
  CHECK(second.tokens == fresh.send("Why?", {}, exactly(10)).tokens);
}

TEST_CASE("a failed send leaves a chat as it was") {
  Chat chat(gemma());
  chat.send("Hello", {}, exactly(5));
  Chat untouched(gemma(), chat.messages());

  CHECK_THROWS_WITH(chat.send(std::string(kContext, '7')), Contains("at most 700"));
  CHECK_THROWS_WITH(chat.send("caf\xE9"), Contains("UTF-8"));
  CHECK_THROWS_WITH(
      chat.send("Hi", [](std::string_view) { throw Error("closed"); }, exactly(5)), "closed");
  CHECK(chat.messages().size() == 2);
  CHECK(chat.send("Why?", {}, exactly(8)).tokens == untouched.send("Why?", {}, exactly(8)).tokens);
}

TEST_CASE("a checkpoint with no tokenizer generates ids, and refuses text") {
  const ModelFolder folder("gemma3");
  folder.remove("tokenizer.json");
  const Model model = compile(folder);
  const Generation result = Session(model).generate(someTokens(5), {}, exactly(4));
  CHECK(result.tokens == Session(gemma()).generate(someTokens(5), {}, exactly(4)).tokens);
  CHECK(result.text.empty());
  CHECK_THROWS_WITH(Session(model).generate("a"), Contains("has no tokenizer"));
  CHECK_THROWS_WITH(Chat(model), Contains("has no tokenizer"));
}

TEST_CASE("ids that the tokenizer lacks are never generated") {
  const ModelFolder folder("llama");
  folder.remove("chat_template.jinja");
  folder.write("tokenizer.json", R"({"decoder": {"type": "Fuse"},
      "model": {"type": "BPE", "vocab": {"a": 0, "b": 1, "c": 2}, "merges": []}})");
  const Model model = compile(folder);
  GenerateOptions options = exactly(30);
  options.sampling = SamplingOptions{.temperature = 100, .seed = 1};
  const Generation result = Session(model).generate("abc", {}, options);
  CHECK(result.text.size() == 30);
  CHECK(result.text.find_first_not_of("abc") == std::string::npos);

  CHECK_THROWS_WITH(Chat(model), Contains("no chat template") && Contains("--raw"));
  CHECK(TextCodec::read(folder / "plan.rlx").encode("cab") == std::vector<Token>{2, 0, 1});
}

TEST_CASE("speculation gives the tokens of the plain path") {
  const Model &model = GENERATE(true, false) ? gemma() : llama();
  SpeculationCheck check;
  GenerateOptions options = exactly(300); // Past the window, and over the edges of pages.

  SECTION("greedy") {
    for (const float penalty : {0.0F, 0.02F, 0.1F}) {
      options.sampling = SamplingOptions{
          .logitBias = fewTokens(0).logitBias, .frequencyPenalty = penalty, .temperature = 0};
      check(model, someTokens(120), options);
    }
    options.sampling = SamplingOptions{.temperature = 0};
    check(model, someTokens(120), options);
  }
  SECTION("sampled, with penalties") {
    for (uint64_t seed = 0; seed < 4; ++seed) {
      options.sampling = fewTokens(seed);
      check(model, someTokens(100 + seed), options);
    }
  }
  SECTION("up to the most tokens, and to the context's end") {
    for (size_t room = 0; room < 40; ++room) {
      options.sampling = fewTokens(room);
      options.maxTokens = room;
      check(model, someTokens(20), options);
      options.maxTokens.reset();
      if (room % 4 == 0)
        check(model, someTokens(kContext - room), options);
    }
    CHECK(check.endings[FinishReason::Length] == 50);
  }
  SECTION("up to a stop token or a stop string, which may lie within a draft") {
    const Token ending = GENERATE(true, false) ? kEndOfTurn : 301;
    // The prompt shows runs that end as the reply will, so drafts hold the ending too.
    std::vector<Token> prompt;
    for (int run = 0; run < 3; ++run) {
      prompt.insert(prompt.end(), 6, 300);
      prompt.push_back(ending);
    }
    options.ignoreStopTokens = false;
    if (ending != kEndOfTurn)
      options.stopStrings = {model.codec().decode(std::array{300, 300, 300, 301, 300, 300})};
    for (uint64_t seed = 0; seed < 20; ++seed) {
      options.sampling = {
          .logitBias = {{300, 1020}, {ending, 1000}}, .temperature = 10, .seed = seed};
      check(model, prompt, options);
    }
    CHECK(check.endings[FinishReason::Stop] > 10);
  }
  CHECK(check.accepted > 20);
  CHECK(check.rejected > 0);
}

TEST_CASE("a drafter follows a copy, and goes round a loop") {
  const std::vector<Token> prompt = someTokens(300);
  Drafter copying(prompt, 100);
  CHECK(copying.propose(8).size() == 1);
  for (size_t index = 50; index < 60; ++index)
    copying.add(prompt[index]);
  CHECK(std::ranges::equal(copying.propose(8), std::span(prompt).subspan(59, 8)));
  CHECK(copying.propose(3).size() == 3);

  Drafter looping(std::array{1, 2, 3, 1, 2, 3, 1, 2, 3, 1, 2, 3}, 100);
  CHECK(std::ranges::equal(looping.propose(8), std::array{3, 1, 2, 3, 1, 2, 3, 1}));
}

TEST_CASE("a drafter backs off while its guesses fail, and comes back") {
  // With so few tokens there is always a match, and it says nothing.
  std::mt19937 random(1);
  Drafter drafter(std::array{0}, 2100);
  size_t drafted = 0;
  for (int step = 0; step < 2000; ++step) {
    drafter.add(random() % 6);
    drafted += drafter.propose(8).size() - 1;
  }
  CHECK(drafted < 100);
  for (int step = 0; step < 80; ++step)
    drafter.add(10 + step % 20);
  CHECK(drafter.propose(8).size() == 8);
}
