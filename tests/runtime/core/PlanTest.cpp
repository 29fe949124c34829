#include "rlx/Observer.h"
#include "runtime/core/PlanFile.h"
#include "runtime/core/PlanFormat.h"
#include "tests/runtime/core/Plans.h"
#include "tests/support/Allocations.h"

#include <catch2/catch.hpp>

#include <future>

using namespace rlx;
using namespace rlx::test;
using Catch::Contains;

namespace {

/// A copy of a plan, with one bit flipped.
std::filesystem::path damaged(const TempDir &folder, std::string bytes, size_t offset) {
  bytes.at(offset) ^= 0x10;
  return folder.write("damaged.rlx", bytes);
}

struct Recorder : Observer {
  void observe(const DispatchReport &report) override {
    reports.emplace_back(report).results = {};
    if (!report.results.empty())
      lastResult.assign(report.results.back().values.begin(), report.results.back().values.end());
  }

  std::vector<DispatchReport> reports;
  std::vector<float> lastResult;
};

} // namespace

TEST_CASE("sequences in one batch get the bits of separate runs") {
  const Plan plan = Plan::load(planOf("gemma3-long"), {.threads = 2});
  // Together they take more than one step. One asks for nothing, and one is fed nothing.
  struct Shape {
    size_t cached;
    size_t fed;
    size_t asked;
  };
  const std::vector<Shape> shapes = {{0, 300, 300}, {127, 2, 1},    {10, 30, 0},
                                     {5, 0, 0},     {90, 400, 250}, {200, 1, 1}};
  std::vector<Sequence> sequences(shapes.size(), Sequence(plan));
  std::vector<std::vector<Token>> tokens;
  std::vector<std::vector<float>> logits;
  std::vector<Feed> feeds;
  for (const auto &[cached, fed, asked] : shapes) {
    const size_t index = feeds.size();
    sequences[index].append(randomTokens(cached, index));
    feeds.push_back({&sequences[index], tokens.emplace_back(randomTokens(fed, 10 + index)),
                     logits.emplace_back(asked * kVocabulary)});
  }
  plan.forward(feeds);
  for (size_t index = 0; index < shapes.size(); ++index) {
    CAPTURE(index);
    CHECK(sequences[index].size() == shapes[index].cached + shapes[index].fed);
    CHECK(asIfFresh(plan, sequences[index].tokens(), logits[index]));
    const std::vector<float> next = append(sequences[index], std::array{7});
    CHECK(asIfFresh(plan, sequences[index].tokens(), next));
  }
}

TEST_CASE("threads that share a plan and a prefix get the bits of separate runs") {
  const Plan plan = Plan::load(planOf("gemma3-long"), {.threads = 3});
  Sequence prefix(plan);
  prefix.append(randomTokens(100, 0));
  auto work = [](Sequence sequence, int seed) {
    std::vector<float> logits = append(sequence, randomTokens(150 * seed, seed));
    for (const Token token : randomTokens(40, -seed))
      std::ranges::copy(append(sequence, {&token, 1}), std::back_inserter(logits));
    return std::pair(sequence, logits);
  };
  std::vector<std::future<std::pair<Sequence, std::vector<float>>>> runs;
  for (int seed = 1; seed <= 4; ++seed)
    runs.push_back(std::async(std::launch::async, work, prefix, seed));
  const Plan alone = Plan::load(planOf("gemma3-long"), {.threads = 1});
  for (auto &run : runs) {
    const auto [sequence, logits] = run.get();
    CHECK(asIfFresh(alone, sequence.tokens(), logits));
  }
}

TEST_CASE("a bad feed is refused, and changes no sequence") {
  const Plan plan = Plan::load(planOf("llama"), {.threads = 1});
  Sequence good(plan);
  Sequence bad(plan);
  Sequence foreign(Plan::load(planOf("llama"), {.threads = 1}));
  const std::vector<Token> one = {1};
  std::vector<float> twoRows(2 * kVocabulary);
  auto withGood = [&](const Feed &feed) { plan.forward(std::array{Feed{&good, one}, feed}); };
  CHECK_THROWS_WITH(withGood({&bad, std::array{1, kVocabulary}}), Contains("512 at index 1"));
  CHECK_THROWS_WITH(withGood({&bad, randomTokens(kContext + 1, 0)}), Contains("1025"));
  CHECK_THROWS_WITH(withGood({&bad, one, twoRows}), Contains("logits"));
  CHECK_THROWS_WITH(withGood({&good, one}), Contains("only once"));
  CHECK_THROWS_WITH(withGood({&foreign, one}), Contains("this plan"));
  CHECK(good.size() + bad.size() == 0);
}

TEST_CASE("two plans can be loaded at once, and one can go before the other") {
  const std::vector<Token> tokens = randomTokens(20, 1);
  auto runAlone = [&](const std::string &name) {
    Sequence sequence(Plan::load(planOf(name), {.threads = 1}));
    return append(sequence, tokens);
  };
  const std::vector<float> llamaLogits = runAlone("llama");
  const std::vector<float> gemmaLogits = runAlone("gemma3-long");

  std::optional llama = Plan::load(planOf("llama"), {.threads = 2});
  const Plan gemma = Plan::load(planOf("gemma3-long"), {.threads = 2});
  CHECK(asIfFresh(*llama, tokens, llamaLogits));
  CHECK(asIfFresh(gemma, tokens, gemmaLogits));
  llama.reset();
  CHECK(asIfFresh(gemma, tokens, gemmaLogits));
  CHECK(asIfFresh(Plan::load(planOf("llama")), tokens, llamaLogits));
}

TEST_CASE("a decode step within a page allocates nothing") {
  Sequence sequence(Plan::load(planOf("gemma3-long"), {.threads = 2}));
  std::vector<float> logits(kVocabulary);
  const std::vector<Token> tokens = randomTokens(384, 1);
  const size_t atStart = allocationCount();
  sequence.append(std::span(tokens).first(257), logits);
  const size_t before = allocationCount();
  for (const Token &token : std::span(tokens).subspan(257)) // The window leaves a page on the way.
    sequence.append({&token, 1}, logits);
  const size_t after = allocationCount();
  CHECK(before > atStart);
  CHECK(after == before);
}

TEST_CASE("damage to a plan is caught") {
  const TempDir folder;
  const std::string bytes = readFile(planOf("llama"));
  const PlanFile file(planOf("llama"));
  const fb::Plan &plan = file.description();
  auto load = [&](size_t offset) { Plan::load(damaged(folder, bytes, offset), {.threads = 1}); };
  auto lastByte = [](const fb::Section *section) {
    return section->offset() + section->size() - 1;
  };

  SECTION("in the header") {
    for (size_t offset = 0; offset < sizeof(format::Header); ++offset)
      CHECK_THROWS_WITH(load(offset), Contains("damaged.rlx"));
  }
  SECTION("in the description") {
    format::Header header;
    std::memcpy(&header, bytes.data(), sizeof header);
    for (const size_t offset : {0U, header.descriptionBytes / 2, header.descriptionBytes - 1})
      CHECK_THROWS_WITH(load(sizeof header + offset), Contains("description fails its checksum"));
  }
  SECTION("in the code and the assets") {
    CHECK_THROWS_WITH(load(lastByte(plan.variants()->Get(0)->code())), Contains("its code"));
    REQUIRE(plan.assets()->size() > 0);
    for (const fb::Asset *asset : *plan.assets())
      CHECK_THROWS_WITH(load(lastByte(asset->bytes())), Contains(asset->name()->str()));
  }
  SECTION("in the weights, if they are checked") {
    CHECK_NOTHROW(PlanInfo::read(planOf("llama"), /*checkWeights=*/true));
    for (const size_t offset : {plan.weights()->Get(0)->offset(), bytes.size() - 1}) {
      CHECK_NOTHROW(load(offset));
      CHECK_THROWS_WITH(PlanInfo::read(folder / "damaged.rlx", /*checkWeights=*/true),
                        Contains("its weights"));
    }
  }
  SECTION("to its length") {
    for (const size_t size : {size_t{8}, sizeof(format::Header), bytes.size() - 1})
      CHECK_THROWS_WITH(Plan::load(folder.write("cut", bytes.substr(0, size))),
                        Contains("cut off"));
    CHECK_THROWS_WITH(Plan::load(folder.write("empty", "")), Contains("not a plan"));
    CHECK_THROWS_WITH(Plan::load(folder.write("long", bytes + "x")), Contains("longer"));
  }
}

TEST_CASE("an observer sees every dispatch in order, and changes no bit") {
  const Plan plan = Plan::load(planOf("gemma3-long"), {.threads = 2});
  Sequence sequence(plan);
  sequence.append(randomTokens(100, 1));
  Recorder recorder;
  std::vector<float> logits(2 * kVocabulary);
  sequence.append(randomTokens(2, 2), logits, &recorder);
  CHECK(asIfFresh(plan, sequence.tokens(), logits));
  CHECK(recorder.lastResult == logits);

  std::vector<int> layers;
  std::vector<uint64_t> attended;
  uint64_t weightBytes = 0;
  for (const DispatchReport &report : recorder.reports) {
    CHECK(report.rows == 2);
    weightBytes += report.weightBytes;
    if (layers.empty() || layers.back() != report.layer)
      layers.push_back(report.layer);
    if (report.kernel.starts_with("attention")) // 4 heads of 32, and 4 operations for each number.
      attended.push_back(report.operations / (4 * 32 * 4));
  }
  CHECK(layers == std::vector{-1, 0, 1, 2, 3, -1});
  CHECK(attended == std::vector<uint64_t>{2 * 72, 2 * 72, 101 + 102, 2 * 72});
  CHECK(weightBytes == plan.info().bytesPerStep);
  CHECK(std::ranges::is_sorted(recorder.reports, {}, &DispatchReport::start));
}

TEST_CASE("what an observer throws reaches the caller, and the step is not kept") {
  struct Thrower : Observer {
    void observe(const DispatchReport &) override { throw Error("enough"); }
  } thrower;
  const Plan plan = Plan::load(planOf("llama"), {.threads = 2});
  Sequence sequence(plan);
  CHECK_THROWS_WITH(sequence.append(randomTokens(200, 1), {}, &thrower), "enough");
  CHECK(sequence.size() == 0);
  const std::vector<float> logits = append(sequence, randomTokens(5, 2));
  CHECK(asIfFresh(plan, sequence.tokens(), logits));
}
