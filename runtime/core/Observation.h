#pragma once

#include "rlx/Observer.h"
#include "runtime/core/Plan_generated.h"
#include "runtime/core/ThreadPool.h"

#include <deque>
#include <exception>

namespace rlx {

/// Reports one step to an observer. Each report is a job of its own in the step's list, so the
/// threads stay together as they do in a step that nobody watches.
class Observation {
public:
  explicit Observation(Observer &observer) : observer_(observer) {}

  /// The job that must follow those of a dispatch.
  Job jobAfter(const fb::Kernel &kernel, const fb::Dispatch &dispatch, const abi::Launch &launch);

  /// Runs the step's next jobs, and then throws what the observer did. Time between calls counts
  /// towards the next report.
  void run(ThreadPool &pool, std::span<const Job> jobs);

private:
  /// A job's task is handed only its launch, and so this is one.
  struct Pending : abi::Launch {
    Observation *observation;
    const fb::Dispatch *dispatch;
    DispatchReport report;
    std::vector<DispatchReport::Result> results;
  };

  void deliver(const Pending &due);

  Observer &observer_;
  std::deque<Pending> pending_;
  std::chrono::steady_clock::time_point resumed_;
  std::exception_ptr thrown_;
};

} // namespace rlx
