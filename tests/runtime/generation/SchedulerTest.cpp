// Batching, the prefix cache and log-probabilities.

#include "runtime/generation/Scheduler.h"
#include "compiler/Compiler.h"
#include "runtime/generation/Generator.h"
#include "runtime/support/File.h"
#include "runtime/tensors/Safetensors.h"
#include "tests/runtime/generation/ModelFolder.h"

#include <catch2/catch.hpp>

#include <cmath>
#include <future>
#include <random>

using namespace rlx;
using namespace rlx::test;
using Catch::Contains;
using Tokens = std::vector<Token>;

namespace {

constexpr Token kImage = 9;
/// Its embedding is NaN in this file's Llama, whose tokenizer lacks it, so it is never chosen.
constexpr Token kPoison = 500;

/// The compiler refuses NaN, so the embedding gets bytes that can be found in the plan afterwards.
void markEmbedding(const ModelFolder &folder) {
  std::string stored = readFile(folder / "model.safetensors");
  const Bytes embedding = parseSafetensors(std::as_bytes(std::span(stored)), "llama")
                              .at("model.embed_tokens.weight")
                              .bytes;
  const size_t row = embedding.size() / 512;
  const size_t first = reinterpret_cast<const char *>(embedding.data()) - stored.data();
  folder.write("model.safetensors", stored.replace(first + kPoison * row, row, row, 'K'));
}

void spoilMarked(const ModelFolder &folder) {
  std::string plan = readFile(folder / "plan.rlx");
  for (size_t at = 0; (at = plan.find("KKKK", at)) != std::string::npos;)
    plan.replace(at, 4, 4, '\xFF');
  folder.write("plan.rlx", plan);
}

const Model &modelOf(const std::string &name) {
  static std::map<std::string, Model> models;
  if (!models.contains(name)) {
    const ModelFolder folder(name);
    if (name == "llama")
      markEmbedding(folder);
    rlxc::compile(folder.path(), folder / "plan.rlx", {.context = 2000});
    if (name == "llama")
      spoilMarked(folder);
    models.emplace(name, Model::load(folder / "plan.rlx", {.threads = 1}));
  }
  return models.at(name);
}

Tokens someTokens(size_t count, unsigned seed, Tokens start = {}) {
  for (std::mt19937 random(seed); count > 0; --count)
    start.push_back(14 + random() % 300);
  return start;
}

GenerateOptions exactly(size_t tokens, uint64_t seed = 0) {
  return {.maxTokens = tokens, .sampling = SamplingOptions{.seed = seed}, .ignoreStopTokens = true};
}

/// Makes a choice tell a future how it ended.
std::future<Generation> outcomeOf(Scheduler::Choice &choice) {
  const auto promise = std::make_shared<std::promise<Generation>>();
  choice.onDone = [promise](Generation result) { promise->set_value(std::move(result)); };
  choice.onError = [promise](const std::exception_ptr &error) { promise->set_exception(error); };
  return promise->get_future();
}

struct Submitted {
  Submitted(Scheduler &scheduler, Prompt prompt, GenerateOptions options,
            TextCallback onText = {}) {
    Scheduler::Choice choice{std::move(options), std::move(onText)};
    outcome = outcomeOf(choice);
    handle = scheduler.submit({std::move(prompt), {choice}});
  }

  std::future<Generation> outcome;
  Scheduler::Handle handle;
};

Generation run(Scheduler &scheduler, Tokens tokens, GenerateOptions options = exactly(4)) {
  return Submitted(scheduler, {std::move(tokens)}, std::move(options)).outcome.get();
}

/// Prompts that often start alike, some with one of two pictures and some longer than a step.
Prompt randomPrompt(const Model &model, std::mt19937 &random) {
  Prompt prompt{someTokens(1 + random() % 3 * 150, random() % 2)};
  if (model.plan().tower("vision")) {
    Image image{20, 20, std::vector<uint8_t>(1200)};
    std::ranges::generate(image.rgb, std::mt19937(random() % 2));
    prompt.media.push_back(model.prepare(image));
    prompt.tokens.insert(prompt.tokens.end(), 16, kImage);
  }
  const size_t rest = random() % 5 == 0 ? 400 + random() % 200 : random() % 50;
  prompt.tokens = someTokens(rest, random() % 3, prompt.tokens);
  return prompt;
}

GenerateOptions randomOptions(const Model &model, std::mt19937 &random) {
  GenerateOptions options = exactly(1 + random() % 40, random());
  if (model.plan().info().diffusion)
    options.diffusion = {.blockLength = random() % 2 ? 8 : 12, .steps = 4, .maskToken = 4};
  else if (random() % 2) // Repeats itself, so that there are drafts.
    options.sampling->logitBias = {{300, 104}, {301, 101}};
  return options;
}

} // namespace

TEST_CASE("a reply is the same alone, in a batch and from the cache") {
  const Model &model = modelOf(GENERATE("gemma3", "llama", "gemma3-images", "llada2"));
  const uint64_t cacheBytes = GENERATE(1 << 19, 1 << 30);
  struct Case {
    Prompt prompt;
    GenerateOptions options;
    bool cancelled;
    std::string streamed;
    std::optional<Submitted> submitted;
  };
  std::mt19937 random(cacheBytes);
  std::vector<Case> cases(30);
  Scheduler scheduler(model, {.slots = 5, .cacheBytes = cacheBytes});
  for (Case &next : cases) {
    next = {randomPrompt(model, random), randomOptions(model, random), random() % 4 == 0};
    const size_t enough = next.cancelled ? random() % 10 : SIZE_MAX;
    next.submitted.emplace(scheduler, next.prompt, next.options, [&next, enough](auto piece) {
      return next.streamed.append(piece).size() < enough;
    });
    if (next.cancelled && random() % 2)
      next.submitted->handle.cancel();
  }
  scheduler.drain();

  size_t generated = 0;
  size_t cached = 0;
  for (Case &next : cases) {
    const Generation result = next.submitted->outcome.get();
    Generation alone = Session(model).generate(next.prompt, {}, next.options);
    if (next.cancelled) {
      REQUIRE(alone.text.starts_with(next.streamed));
      alone.tokens.resize(std::min(alone.tokens.size(), result.tokens.size()));
    } else {
      REQUIRE(next.streamed == alone.text);
      REQUIRE(result.finishReason == alone.finishReason);
    }
    REQUIRE(result.tokens == alone.tokens);
    generated += result.tokens.size();
    cached += result.cachedTokens;
  }
  const Scheduler::Counters counters = scheduler.counters();
  CHECK(cached > 0);
  CHECK(counters.cachedTokens == cached);
  CHECK(counters.generatedTokens == generated);
  CHECK(counters.cacheBytes <= cacheBytes);
  CHECK(counters.running + counters.queued == 0);
  CHECK_THROWS_AS(run(scheduler, {300}), Scheduler::Draining);
}

TEST_CASE("a second turn computes only what follows the common prefix") {
  const Model &model = modelOf(GENERATE("gemma3", "llama"));
  Scheduler scheduler(model, {});
  const Tokens first = someTokens(300, 1);
  Tokens second = first;
  const Tokens reply = run(scheduler, first, exactly(300)).tokens;
  second.insert(second.end(), reply.begin(), reply.end());
  run(scheduler, someTokens(300, 2));
  // The reply's last token was never fed, unless as a draft.
  CHECK(run(scheduler, someTokens(20, 3, second)).cachedTokens >= 599);
  // As if the template had rewritten the reply.
  CHECK(run(scheduler, someTokens(20, 4, first)).cachedTokens == 300);
}

TEST_CASE("a shared start that a window has passed is computed only once more") {
  Scheduler scheduler(modelOf("gemma3"), {});
  const Tokens start = someTokens(300, 1);
  run(scheduler, someTokens(500, 2, start));
  CHECK(run(scheduler, someTokens(500, 3, start)).cachedTokens == 0);
  CHECK(run(scheduler, someTokens(500, 4, start)).cachedTokens == 300);
}

TEST_CASE("the cache drops what was used least recently") {
  const Model &model = modelOf("llama");
  Scheduler measure(model, {});
  run(measure, someTokens(200, 1));
  Scheduler scheduler(model, {.cacheBytes = measure.counters().cacheBytes * 5 / 2});
  const auto isCached = [&](unsigned seed) {
    return run(scheduler, someTokens(200, seed)).cachedTokens == 199;
  };
  CHECK(!isCached(1));
  CHECK(!isCached(2));
  CHECK(isCached(1));
  CHECK(!isCached(3));
  CHECK(isCached(1));
  CHECK(!isCached(2));
}

TEST_CASE("choices compute their prompt once and share steps, even with no cache") {
  const Model &model = modelOf("gemma3");
  const size_t slots = GENERATE(1, 4);
  Scheduler scheduler(model, {.slots = slots, .cacheBytes = 0});
  Scheduler::Request request{{someTokens(700, 1)}};
  std::vector<std::future<Generation>> outcomes(4);
  for (size_t seed = 0; seed < 4; ++seed)
    outcomes[seed] = outcomeOf(request.choices.emplace_back(exactly(20, seed)));
  scheduler.submit(request);
  for (size_t seed = 0; seed < 4; ++seed)
    CHECK(outcomes[seed].get().tokens ==
          Session(model).generate(request.prompt, {}, exactly(20, seed)).tokens);
  CHECK(scheduler.counters().promptTokens - scheduler.counters().cachedTokens == 703);
  CHECK(scheduler.counters().steps <= 2 + 80 / slots);
}

TEST_CASE("a full queue is told apart, and a cancel frees a place in it") {
  Scheduler scheduler(modelOf("llama"), {.slots = 1, .queue = 40});
  const auto request = [](size_t choices, std::future<Generation> &last) {
    Scheduler::Request request{{someTokens(5, 1)}, {choices, {exactly(1900)}}};
    last = outcomeOf(request.choices.back());
    return request;
  };
  std::future<Generation> busy;
  std::future<Generation> waiting;
  std::future<Generation> refused;
  const Scheduler::Handle first = scheduler.submit(request(25, busy));
  const Scheduler::Handle second = scheduler.submit(request(16, waiting));
  CHECK_THROWS_AS(scheduler.submit(request(30, refused)), Scheduler::QueueFull);
  CHECK_THROWS_WITH(scheduler.submit(request(42, refused)), Contains("1 to 41 choices"));
  second.cancel();
  CHECK(waiting.get().tokens.empty());
  CHECK(scheduler.counters().queued < 25);
  first.cancel();
  CHECK(busy.get().finishReason == FinishReason::Cancelled);
  CHECK(run(scheduler, {300}).tokens.size() == 4);
}

TEST_CASE("an error or a blocked callback touches no other request") {
  const Model &model = modelOf("llama");
  Scheduler scheduler(model, {});
  CHECK_THROWS_WITH(run(scheduler, someTokens(2001, 1)), Contains("2001 tokens"));
  CHECK_THROWS_WITH(run(scheduler, {300}, {.sampling = {{.topP = 2}}}), Contains("top-p"));
  CHECK_THROWS_WITH(run(scheduler, {300}, {.logprobs = 101}), Contains("not 101"));
  CHECK(scheduler.counters().steps == 0);

  const Tokens tokens = someTokens(50, 1);
  Tokens poisoned = tokens;
  poisoned[40] = kPoison;
  std::promise<void> release;
  const std::shared_future<void> released = release.get_future();
  Submitted blocked(scheduler, {tokens}, exactly(200), [&](auto) { released.wait(); });
  Submitted throwing(scheduler, {tokens}, exactly(200), [](auto) { throw Error("a callback"); });
  Submitted overflowing(scheduler, {poisoned}, exactly(200));
  const Tokens expected = Session(model).generate(tokens, {}, exactly(200)).tokens;
  CHECK(run(scheduler, tokens, exactly(200)).tokens == expected);
  CHECK_THROWS_WITH(throwing.outcome.get(), "a callback");
  CHECK_THROWS_WITH(overflowing.outcome.get(), Contains("nan"));
  release.set_value();
  CHECK(blocked.outcome.get().tokens == expected);
}

TEST_CASE("a schema holds for its own reply in a batch") {
  Scheduler scheduler(modelOf("gemma3"), {});
  Submitted free(scheduler, {someTokens(20, 1)}, exactly(100));
  const Generation held =
      run(scheduler, someTokens(20, 2), {.maxTokens = 50, .jsonSchema = R"({"enum": ["plan"]})"});
  CHECK_THAT(held.text, Contains("\"plan\""));
  CHECK(free.outcome.get().tokens ==
        Session(modelOf("gemma3")).generate(someTokens(20, 1), {}, exactly(100)).tokens);
}

TEST_CASE("an overflow in a draft does not shorten the text unseen") {
  const Model &model = modelOf("llama");
  const Prompt prompt{Tokens(50, 300)};
  const TextCallback onText;
  const GenerateOptions options{.sampling = {{.temperature = 0}}};
  detail::Computed computed{Sequence(model.plan())};
  const std::unique_ptr<Generator> generator = Generator::create(model, prompt, onText, options);
  generator->start(computed);
  // Runs a step, and then has its first row choose `token`.
  const auto step = [&](Token token, bool spoil) {
    auto [feed, rows] = generator->next(512, 1);
    Tokens fed(feed.tokens.begin(), feed.tokens.end());
    fed.back() = spoil ? kPoison : fed.back();
    std::vector<float> logits(rows * 512);
    computed.sequence.append(fed, logits);
    std::ranges::fill(logits, 0);
    logits[token] = 1;
    generator->take(logits);
    return rows;
  };
  step(300, false);
  REQUIRE(step(301, true) > 1);
  CHECK_THROWS_WITH(generator->next(512, 1), Contains("NaN"));
}

TEST_CASE("log-probabilities are the model's own, whatever the sampling") {
  const Model &model = modelOf("gemma3");
  const Tokens prompt = someTokens(30, 1);
  GenerateOptions options = exactly(30);
  options.sampling = {.logitBias = {{300, 104}, {301, 101}}, .temperature = 2, .seed = 1};
  const Tokens plain = Session(model).generate(prompt, {}, options).tokens;
  Tokens streamed;
  options.logprobs = 3;
  options.onLogprobs = [&](const TokenLogprobs &place) { streamed.push_back(place.chosen.token); };
  Scheduler scheduler(model, {});
  const Generation result = run(scheduler, prompt, options);
  CHECK(result.tokens == plain);
  CHECK(streamed == plain);
  REQUIRE(result.logprobs.size() == plain.size());

  Sequence sequence(model.plan());
  std::vector<float> logits(512);
  sequence.append(prompt, logits);
  std::string bytes;
  for (const auto &[chosen, top] : result.logprobs) {
    double sum = 0;
    for (const float logit : logits)
      sum += std::exp(logit);
    REQUIRE(chosen.logprob == Approx(logits[chosen.token] - std::log(sum)).margin(1e-4));
    REQUIRE(top.size() == 3);
    for (const Logprob &likely : top) {
      REQUIRE(likely.token == std::ranges::max_element(logits) - logits.begin());
      REQUIRE(likely.logprob == Approx(logits[likely.token] - std::log(sum)).margin(1e-4));
      logits[likely.token] = -INFINITY;
    }
    bytes += chosen.bytes;
    sequence.append({&chosen.token, 1}, logits);
  }
  CHECK(bytes.ends_with(result.text));
  CHECK_THROWS_WITH(Session(modelOf("llada2")).generate(prompt, {}, {.logprobs = 0}),
                    Contains("no log-probabilities"));
}
