#include "runtime/core/Host.h"
#include "runtime/core/StreamTuner.h"
#include "runtime/core/ThreadPool.h"
#include "tests/runtime/core/FakeRoot.h"

#include <catch2/catch.hpp>

#include <deque>

using namespace rlx;

namespace {

/// A job whose tasks note what they find.
struct Probe : abi::Launch {
  Probe(int tasks, const Probe *previous) : abi::Launch{}, previous(previous), runs(tasks) {}

  static void run(const abi::Launch *launch, int64_t task, std::byte *scratch) {
    const auto &self = static_cast<const Probe &>(*launch);
    if (self.previous && !self.previous->eachRanOnce())
      ++self.faults;
    // Another thread with the same scratch memory would overwrite this.
    auto &mark = *reinterpret_cast<std::atomic<int64_t> *>(scratch);
    mark = task;
    if (task % 16 == 0)
      std::this_thread::yield();
    if (mark != task)
      ++self.faults;
    ++self.runs[task];
  }

  bool eachRanOnce() const {
    return std::ranges::all_of(runs, [](const std::atomic<int> &count) { return count == 1; });
  }

  const Probe *previous;
  mutable std::vector<std::atomic<int>> runs;
  mutable std::atomic<int> faults = 0;
};

/// What usableProcessors makes of these files, by their paths from the root.
int processorsWith(std::initializer_list<std::pair<const char *, std::string>> files) {
  return usableProcessors(test::FakeRoot(files).path());
}

} // namespace

TEST_CASE("a pool runs each task once, and each job after the one before") {
  const int threads = GENERATE(1, 2, 3, 2 * usableProcessors() + 5);
  ThreadPool pool(threads, 8, abi::kAlignment);
  for (int round = 0; round < 30; ++round) {
    std::deque<Probe> probes;
    std::vector<Job> jobs;
    for (const int tasks : {1, 2, threads, threads + 1, 1, 100, round + 1}) {
      probes.emplace_back(tasks, probes.empty() ? nullptr : &probes.back());
      jobs.push_back({Probe::run, &probes.back(), tasks});
    }
    pool.run(jobs);
    for (const Probe &probe : probes) {
      REQUIRE(probe.eachRanOnce());
      REQUIRE(probe.faults == 0);
    }
    pool.run({});
    if (round % 10 == 0) // The workers go to sleep.
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
}

TEST_CASE("the default number of threads follows cgroup quotas") {
  const int all = processorsWith({});
  constexpr const char *kGroups = "proc/self/cgroup";

  SECTION("version 2") {
    auto withLimits = [&](const char *parent, const char *own) {
      return processorsWith({{kGroups, "0::/a/b\n"},
                             {"sys/fs/cgroup/a/cpu.max", parent},
                             {"sys/fs/cgroup/a/b/cpu.max", own}});
    };
    CHECK(withLimits("max 100000\n", "max 100000\n") == all);
    CHECK(withLimits("max 100000\n", "100000 100000\n") == 1);
    CHECK(withLimits("100000 100000\n", "800000 100000\n") == 1);
    CHECK(withLimits("max 100000\n", "190000 100000\n") == 1);
    CHECK(withLimits("max 100000\n", "5000 100000\n") == 1);
    CHECK(withLimits("max 100000\n", "200000 100000\n") == std::min(all, 2));
    CHECK(withLimits("max 100000\n", "900000000 1000\n") == all);
    CHECK(withLimits("", "nonsense") == all);
  }
  SECTION("version 1") {
    auto withQuota = [&](const char *quota) {
      return processorsWith({{kGroups, "5:memory:/m\n4:cpu,cpuacct:/a:b\n1:name=systemd:/\n"},
                             {"sys/fs/cgroup/cpu,cpuacct/a:b/cpu.cfs_quota_us", quota},
                             {"sys/fs/cgroup/cpu,cpuacct/a:b/cpu.cfs_period_us", "100000\n"}});
    };
    CHECK(withQuota("-1\n") == all);
    CHECK(withQuota("100000\n") == 1);
  }
  SECTION("a container that has its own group mounted as the root") {
    CHECK(processorsWith({{kGroups, "0::/\n"}, {"sys/fs/cgroup/cpu.max", "100000 100000\n"}}) == 1);
    CHECK(processorsWith({{kGroups, "3:cpu:/docker/f00\n"},
                          {"sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000\n"},
                          {"sys/fs/cgroup/cpu/cpu.cfs_period_us", "50000\n"}}) == 1);
  }
}

TEST_CASE("the default number of threads follows affinity") {
  int seen = 0;
  std::thread([&] {
    cpu_set_t one{};
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
    seen = usableProcessors();
  }).join();
  CHECK(seen == 1);
}

TEST_CASE("The stream tuner settles on the fastest choice, and follows a change") {
  StreamTuner tuner;
  auto stepsOn = [&](int64_t streams, int steps) {
    int count = 0;
    for (int step = 0; step < steps; ++step) {
      const bool fast = tuner.current().streams == streams;
      count += fast;
      // Some slow steps, as another process would cause.
      tuner.record((fast ? 60 : 40) * (step % 17 == 16 ? 0.5 : 1));
    }
    return count;
  };
  stepsOn(1, 20);
  CHECK(stepsOn(1, 1000) > 900);
  stepsOn(4, 400);
  CHECK(stepsOn(4, 1000) > 900);
}
