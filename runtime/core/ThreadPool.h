#pragma once

#include "runtime/core/Abi.h"
#include "runtime/support/File.h"

#include <atomic>
#include <span>
#include <thread>
#include <vector>

namespace rlx {

/// One phase of one dispatch.
struct Job {
  abi::RunTask *run;
  const abi::Launch *launch;
  int32_t tasks;
};

/// Persistent threads that walk a list of jobs together.
///
/// Each thread starts on its own contiguous share of a job's tasks, so that it reads weights as
/// one stream, and then takes what is left of the others'. A job ends when its tasks are done,
/// not when all threads have arrived, so a thread that loses its processor holds nobody up
/// unless it is in the middle of a task.
class ThreadPool {
public:
  ThreadPool(int threads, size_t maxJobs, uint64_t scratchBytes);
  ~ThreadPool();
  ThreadPool(const ThreadPool &) = delete;
  ThreadPool &operator=(const ThreadPool &) = delete;

  int threads() const { return threads_; }

  /// Runs the jobs in order, on the caller's thread too. One caller at a time.
  void run(std::span<const Job> jobs);

private:
  using Counter = std::atomic<int32_t>;
  struct alignas(abi::kAlignment) LoneCounter : Counter {};

  void stop();
  void serve(int thread);
  void walk(int thread);
  int32_t takeShare(size_t job, int owner, std::byte *scratch);
  Counter &taken(size_t job, int owner) { return taken_[owner * maxJobs_ + job]; }

  const int threads_;
  const size_t maxJobs_;
  const uint64_t scratchBytes_;
  Mapping scratch_;
  /// How many tasks of each thread's share of each job have been started.
  std::vector<Counter> taken_;
  std::vector<LoneCounter> finished_;
  std::span<const Job> jobs_;

  /// Odd while workers may join a run.
  alignas(abi::kAlignment) std::atomic<uint32_t> epoch_ = 0;
  std::atomic<bool> stopping_ = false;
  /// The workers that are looking at the run's state.
  alignas(abi::kAlignment) std::atomic<int> joined_ = 0;
  std::vector<std::thread> workers_;
};

} // namespace rlx
