#include "runtime/core/ThreadPool.h"

#include "runtime/support/Fail.h"

#include <algorithm>
#include <chrono>

namespace rlx {
namespace {

/// How long a worker stays awake after a run. It covers sampling and printing a token.
constexpr auto kLinger = std::chrono::milliseconds(2);

/// Spins, and gives way once the wait is long enough that another thread may need the processor.
template <class Condition> void spinUntil(Condition done) {
  for (int spins = 0; !done(); ++spins) {
    if (spins > 2000) {
      std::this_thread::yield();
      continue;
    }
#if defined(__x86_64__)
    __builtin_ia32_pause();
#else
    asm volatile("yield");
#endif
  }
}

int32_t shareStart(const Job &job, int owner, int threads) {
  return (int64_t{job.tasks} * owner + threads - 1) / threads;
}

} // namespace

ThreadPool::ThreadPool(int threads, size_t maxJobs, uint64_t scratchBytes)
    : threads_(threads), maxJobs_(maxJobs), scratchBytes_(scratchBytes),
      scratch_(Mapping::ofZeros(threads * scratchBytes)), taken_(threads * maxJobs),
      finished_(maxJobs) {
  try {
    for (int thread = 1; thread < threads; ++thread)
      workers_.emplace_back([this, thread] { serve(thread); });
  } catch (const std::system_error &error) {
    stop();
    fail("cannot start {} threads: {}", threads, error.what());
  }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
  stopping_ = true;
  epoch_ += 2;
  epoch_.notify_all();
  for (std::thread &worker : workers_)
    worker.join();
}

void ThreadPool::run(std::span<const Job> jobs) {
  jobs_ = jobs;
  for (int owner = 0; owner < threads_; ++owner)
    for (size_t job = 0; job < jobs.size(); ++job)
      taken(job, owner).store(0, std::memory_order_relaxed);
  for (size_t job = 0; job < jobs.size(); ++job)
    finished_[job].store(0, std::memory_order_relaxed);
  ++epoch_;
  epoch_.notify_all();
  walk(0);
  ++epoch_;
  spinUntil([&] { return joined_ == 0; });
}

void ThreadPool::serve(int thread) {
  for (uint32_t seen = 0; !stopping_;) {
    const auto bedtime = std::chrono::steady_clock::now() + kLinger;
    spinUntil([&] { return epoch_ != seen || std::chrono::steady_clock::now() > bedtime; });
    epoch_.wait(seen);
    // Join first and look second: then either run() waits for us, or we see that it has closed.
    ++joined_;
    seen = epoch_;
    if (seen % 2 == 1)
      walk(thread);
    --joined_;
  }
}

void ThreadPool::walk(int thread) {
  std::byte *scratch = scratch_.data() + thread * scratchBytes_;
  for (size_t job = 0; job < jobs_.size(); ++job) {
    auto isDone = [&] {
      return finished_[job].load(std::memory_order_acquire) == jobs_[job].tasks;
    };
    for (int i = 0; i < threads_ && (i == 0 || !isDone()); ++i)
      if (const int32_t count = takeShare(job, (thread + i) % threads_, scratch))
        finished_[job].fetch_add(count, std::memory_order_release);
    spinUntil(isDone);
  }
}

int32_t ThreadPool::takeShare(size_t job, int owner, std::byte *scratch) {
  const Job &work = jobs_[job];
  const int32_t first = shareStart(work, owner, threads_);
  const int32_t size = shareStart(work, owner + 1, threads_) - first;
  Counter &started = taken(job, owner);
  int32_t count = 0;
  while (size > 0 && started.load(std::memory_order_relaxed) < size) {
    const int32_t index = started.fetch_add(1, std::memory_order_relaxed);
    if (index >= size)
      break;
    work.run(work.launch, first + index, scratch);
    ++count;
  }
  return count;
}

} // namespace rlx
