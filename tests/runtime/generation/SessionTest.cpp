#include "compiler/Compiler.h"
#include "rlx/rlx.h"
#include "tests/runtime/generation/ModelFolder.h"

#include <catch2/catch.hpp>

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
