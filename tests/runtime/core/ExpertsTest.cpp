#include "rlx/Observer.h"
#include "runtime/core/ExpertOffload.h"
#include "runtime/core/Host.h"
#include "tests/runtime/core/FakeRoot.h"
#include "tests/runtime/core/Plans.h"
#include "tests/support/Allocations.h"

#include <catch2/catch.hpp>

#include <fcntl.h>
#include <unistd.h>

using namespace rlx;
using namespace rlx::test;
using Catch::Contains;

namespace {

/// The tiny LLaDA2 has two layers of 16 experts, and a row chooses 3 in each.
constexpr int kExperts = 16;
constexpr int kLayers = 2;
constexpr int kChosen = 3;

std::filesystem::path moe() { return planOf("llada2"); }

uint64_t expertBytes() { return PlanInfo::read(moe()).expertBytes / (kLayers * kExperts); }

Plan withBudget(uint64_t experts, int interval = 4, int threads = 2) {
  return Plan::load(moe(), {threads, experts * expertBytes(), interval});
}

/// The logits of a prompt of two steps, a feed that asks for none, blocks, and single rows.
std::vector<float> exercise(const Plan &plan) {
  Sequence sequence(plan);
  std::vector<float> logits(2 * kVocabulary);
  sequence.append(randomTokens(520, 0), logits);
  sequence.append(randomTokens(9, 1));
  for (int step = 0; step < 12; ++step)
    std::ranges::copy(append(sequence, randomTokens(step < 4 ? 8 : 1, step)),
                      std::back_inserter(logits));
  return logits;
}

std::vector<int> hotAfter(ExpertPolicy &policy, const std::vector<int32_t> &rows) {
  policy.observe(rows);
  std::vector<int> hot;
  for (int expert = 0; expert < std::ssize(rows); ++expert)
    if (policy.isHot(expert))
      hot.push_back(expert);
  return hot;
}

/// The pages in this process's memory, and all pages, that lie wholly within the bytes.
std::pair<size_t, size_t> residentPages(Bytes bytes) {
  const uintptr_t page = getpagesize();
  const uintptr_t first = (reinterpret_cast<uintptr_t>(bytes.data()) + page - 1) / page;
  const uintptr_t end = (reinterpret_cast<uintptr_t>(bytes.data()) + bytes.size()) / page;
  std::vector<int64_t> entries(std::max(first, end) - first);
  const Descriptor map(open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC));
  REQUIRE(pread(map.get(), entries.data(), 8 * entries.size(), 8 * first) ==
          8 * std::ssize(entries));
  return {std::ranges::count_if(entries, [](int64_t entry) { return entry < 0; }), entries.size()};
}

} // namespace

TEST_CASE("the policy fills free places at once, and evicts only at a refresh") {
  ExpertPolicy policy(6, 3, 4);
  CHECK(hotAfter(policy, {0, 1, 0, 0, 0, 0}) == std::vector{1});
  CHECK(hotAfter(policy, {0, 0, 2, 0, 4, 3}) == std::vector{1, 4, 5});
  CHECK(hotAfter(policy, {9, 0, 0, 0, 0, 0}) == std::vector{1, 4, 5});
  CHECK(hotAfter(policy, {0, 0, 0, 0, 0, 0}) == std::vector{0, 4, 5});
  for (int step = 0; step < 3; ++step)
    CHECK(hotAfter(policy, {5, 0, 0, 9, 0, 1}) == std::vector{0, 4, 5});
  CHECK(hotAfter(policy, {5, 0, 0, 9, 0, 1}) == std::vector{0, 3, 5});
}

TEST_CASE("the policy forgets, and does not churn on ties") {
  ExpertPolicy policy(4, 2, 1);
  CHECK(hotAfter(policy, {0, 0, 100, 100}) == std::vector{2, 3});
  for (int step = 0; step < 1000; ++step) // Until the scores are equal to the last bit.
    REQUIRE(hotAfter(policy, {1, 1, 1, 1}) == std::vector{2, 3});

  CHECK(hotAfter(policy, {0, 0, 100, 100}) == std::vector{2, 3});
  CHECK(hotAfter(policy, {2, 2, 0, 0}) == std::vector{2, 3});
  for (int step = 0; step < 15; ++step)
    policy.observe(std::array{2, 2, 0, 0});
  CHECK(hotAfter(policy, {2, 2, 0, 0}) == std::vector{0, 1});
}

TEST_CASE("the policy works with no places, and with more than it needs") {
  ExpertPolicy none(3, 0, 1);
  CHECK(hotAfter(none, {1, 2, 3}).empty());
  ExpertPolicy plenty(3, 10, 1);
  CHECK(hotAfter(plenty, {1, 0, 3}) == std::vector{0, 2});
  CHECK(hotAfter(plenty, {0, 1, 0}) == std::vector{0, 1, 2});
}

TEST_CASE("no budget or interval changes a bit") {
  static const std::vector<float> expected = exercise(Plan::load(moe(), {.threads = 1}));
  const int experts = GENERATE(1, 2, 11, 31);
  const int interval = GENERATE(1, 5);
  CAPTURE(experts, interval);
  const Plan plan = withBudget(experts, interval, 1 + experts % 3);
  CHECK(sameBits(exercise(plan), expected));
  const ExpertUse use = plan.expertUse();
  CHECK(use.budget == experts * expertBytes());
  CHECK((use.hits > 0) == (experts > 1));
  CHECK(use.bytesFetched == use.misses * expertBytes());
}

TEST_CASE("hits and misses count each step's experts") {
  auto repeatRow = [](const Plan &plan) {
    for (int step = 0; step < 5; ++step) {
      Sequence sequence(plan);
      append(sequence, std::array{7});
    }
    return std::pair(plan.expertUse().hits, plan.expertUse().misses);
  };
  using Counts = std::pair<uint64_t, uint64_t>;
  // One expert's room is the window.
  CHECK(repeatRow(withBudget(1)) == Counts(0, 5 * kLayers * kChosen));
  CHECK(repeatRow(withBudget(1 + kLayers)) == Counts(4 * kLayers, kLayers * (5 * kChosen - 4)));
  CHECK(repeatRow(withBudget(1 + kLayers * kChosen)) ==
        Counts(4 * kLayers * kChosen, kLayers * kChosen));

  const Plan all = withBudget(kLayers * kExperts);
  CHECK(repeatRow(all) == Counts(0, 0));
  CHECK(!all.expertUse().budget);
}

TEST_CASE("waves bring each chosen expert into memory once, and stay within the budget") {
  const int experts = GENERATE(1, 6, 26);
  const uint64_t budget = experts * expertBytes();
  const PlanFile file(moe());
  ThreadPool pool(2, 1, 0);
  const auto offload = ExpertOffload::create(file, 0, pool, {2, budget, 2});
  std::vector<const fb::Dispatch *> dispatches;
  std::ranges::copy_if(*file.description().variants()->Get(0)->dispatches(),
                       std::back_inserter(dispatches), &fb::Dispatch::experts);
  auto pagesOf = [&](const fb::Dispatch *dispatch, size_t expert) {
    const fb::Operand *operand = dispatch->operands()->Get(dispatch->experts()->weights()->Get(0));
    const size_t size = operand->size() / kExperts;
    return residentPages({file.data() + operand->offset() + expert * size, size});
  };

  std::mt19937 random(0);
  for (int step = 0; step < 8; ++step) {
    const int64_t rows = step % 2 == 0 ? 2 : 20;
    std::vector<float> routes(rows * 2 * kChosen);
    std::vector<int> chosen(kExperts);
    for (size_t index = 0; index < routes.size(); ++index)
      if (index / kChosen % 2 == 0)
        chosen[static_cast<size_t>(routes[index] = random() % kExperts)] = 1;
    for (const fb::Dispatch *dispatch : dispatches) {
      const std::vector<void *> operands(dispatch->operands()->size(), routes.data());
      offload->begin(*dispatch, {.rowCount = rows, .operands = operands.data()});
      std::vector<int> runs(kExperts);
      while (const uint8_t *wave = offload->nextWave()) {
        size_t resident = 0;
        for (int expert = 0; expert < kExperts; ++expert) {
          runs[expert] += wave[expert];
          const auto [present, all] = pagesOf(dispatch, expert);
          REQUIRE((!wave[expert] || present == all));
          for (const fb::Dispatch *any : dispatches)
            resident += pagesOf(any, expert).first;
        }
        REQUIRE(resident * getpagesize() <= budget);
      }
      REQUIRE(runs == chosen);
    }
  }
}

TEST_CASE("an observer sees the same dispatches under a budget") {
  struct Recorder : Observer {
    void observe(const DispatchReport &report) override {
      seen.emplace_back(report.kernel, report.bytes);
      for (const DispatchReport::Result &result : report.results)
        results.insert(results.end(), result.values.begin(), result.values.end());
    }
    std::vector<std::pair<std::string, uint64_t>> seen;
    std::vector<float> results;
  };
  auto watch = [](const Plan &plan) {
    Recorder recorder;
    std::vector<float> logits(2 * kVocabulary);
    Sequence(plan).append(randomTokens(10, 0), logits, &recorder);
    return recorder;
  };
  const Recorder held = watch(Plan::load(moe()));
  const Recorder offloaded = watch(withBudget(5));
  CHECK(offloaded.seen == held.seen);
  CHECK(sameBits(offloaded.results, held.results));
}

TEST_CASE("a step under a budget allocates nothing") {
  Sequence sequence(withBudget(7, 2));
  std::vector<float> logits(kVocabulary);
  const std::vector<Token> tokens = randomTokens(30, 1);
  sequence.append(std::span(tokens).first(1), logits);
  const size_t before = allocationCount();
  for (const Token &token : tokens)
    sequence.append({&token, 1}, logits);
  const size_t after = allocationCount();
  CHECK(after == before);
}

TEST_CASE("a budget or an interval that cannot work is refused") {
  for (const uint64_t budget : {uint64_t{0}, expertBytes() - 1})
    CHECK_THROWS_WITH(Plan::load(moe(), {.expertBudget = budget}),
                      Contains(fmt::format("the minimum is {} bytes", expertBytes())));
  CHECK_THROWS_WITH(withBudget(4, 0), Contains("refresh interval is 0"));
  CHECK_THROWS_WITH(Plan::load(planOf("llama"), {.expertBudget = 1 << 30}),
                    Contains("has no experts"));
}

TEST_CASE("an expert that cannot be read is an error, and the plan recovers") {
  const TempDir folder;
  const std::string bytes = readFile(moe());
  const std::filesystem::path path = folder.write("moe.rlx", bytes);
  const Plan plan = Plan::load(path, {2, 9 * expertBytes()});
  const PlanFile file(path);
  uint64_t middle = 0;
  for (const fb::Dispatch *dispatch : *file.description().variants()->Get(0)->dispatches())
    if (dispatch->experts() && middle == 0) {
      const auto *operand = dispatch->operands()->Get(dispatch->experts()->weights()->Get(0));
      middle = operand->offset() + operand->size() / 2;
    }

  resize_file(path, middle);
  Sequence sequence(plan);
  CHECK_THROWS_WITH(append(sequence, randomTokens(50, 0)),
                    Contains("moe.rlx") && Contains("cut off"));
  CHECK(sequence.size() == 0);
  folder.write("moe.rlx", bytes);
  const std::vector<float> logits = append(sequence, randomTokens(50, 1));
  CHECK(asIfFresh(Plan::load(moe()), sequence.tokens(), logits));
}

TEST_CASE("usable memory is the least that the machine and the cgroups have left") {
  const std::pair<const char *, std::string> machine = {
      "proc/meminfo", "MemTotal:  9000 kB\nMemFree:  10 kB\nMemAvailable:  8000 kB\n"};
  CHECK(usableMemory(FakeRoot({}).path()) == INT64_MAX);
  CHECK(usableMemory(FakeRoot({machine}).path()) == 8000 * 1024);

  auto version2 = [&](const char *max, const char *high, const char *current) {
    return usableMemory(FakeRoot({machine,
                                  {"proc/self/cgroup", "0::/a/b\n"},
                                  {"sys/fs/cgroup/a/memory.max", max},
                                  {"sys/fs/cgroup/a/memory.current", current},
                                  {"sys/fs/cgroup/a/memory.stat",
                                   "anon 1\nfile 999\ninactive_file 200\nactive_file 100\n"},
                                  {"sys/fs/cgroup/a/b/memory.high", high}})
                            .path());
  };
  CHECK(version2("max\n", "max\n", "1000\n") == 8000 * 1024);
  CHECK(version2("5000\n", "max\n", "1000\n") == 4300);
  CHECK(version2("5000\n", "4000\n", "1000\n") == 4000);
  CHECK(version2("5000\n", "max\n", "6000\n") == 0);

  auto version1 = [&](const char *limit) {
    return usableMemory(
        FakeRoot(
            {machine,
             {"proc/self/cgroup", "4:memory:/docker/f00\n1:cpu:/\n"},
             {"sys/fs/cgroup/memory/memory.limit_in_bytes", limit},
             {"sys/fs/cgroup/memory/memory.usage_in_bytes", "1000\n"},
             {"sys/fs/cgroup/memory/memory.stat",
              "inactive_file 1\nactive_file 1\ntotal_inactive_file 400\ntotal_active_file 0\n"}})
            .path());
  };
  CHECK(version1("9223372036854771712\n") == 8000 * 1024);
  CHECK(version1("5000\n") == 4400);
}

TEST_CASE("a model that is larger than memory gets a budget that fits") {
  const PlanFile file(moe());
  const PlanInfo info = file.info();
  ThreadPool pool(1, 1, 0);
  auto budgetWith = [&](uint64_t memory) {
    const FakeRoot root(
        {{"proc/self/cgroup", "0::/\n"}, {"sys/fs/cgroup/memory.max", std::to_string(memory)}});
    const auto offload = ExpertOffload::create(file, 0, pool, {}, root.path());
    return offload ? offload->use().budget : std::nullopt;
  };
  CHECK(budgetWith(1 << 30) == std::nullopt);
  CHECK(budgetWith(info.weightBytes) == expertBytes());

  const uint64_t others = info.weightBytes - info.expertBytes + (256 << 20) +
                          kContext * info.caches.at(0).bytesPerToken;
  const uint64_t sixteenths = (others + info.expertBytes / 2) / 15;
  CHECK(budgetWith(16 * sixteenths) == 15 * sixteenths - others);
}
