#pragma once

#include <chrono>
#include <cstdint>
#include <span>
#include <string_view>

namespace rlx {

/// The instructions that a kernel multiplies with.
enum class Arithmetic { F32, Bf16, Int8 };

/// One run of one kernel.
struct DispatchReport {
  /// A tensor that the kernel wrote as plain f32 numbers, row after row.
  struct Result {
    std::span<const float> values;
    /// Whether it is the sum of two tensors over rows, as the residual stream is.
    bool residual = false;
  };

  /// Lives as long as the plan.
  std::string_view kernel;
  /// -1 before and after the model's layers.
  int layer = -1;
  int rows = 0;
  std::chrono::steady_clock::time_point start;
  double seconds = 0;
  /// The weights, keys, values and rows that it must read or write, each counted once.
  uint64_t bytes = 0;
  /// Of `bytes`, those of weights that all rows share.
  uint64_t weightBytes = 0;
  /// Two for each multiply-add of a matmul or of attention. Other work is not counted.
  uint64_t operations = 0;
  Arithmetic arithmetic = Arithmetic::F32;
  /// Valid until observe() returns.
  std::span<const Result> results;
};

/// Watches steps, when it is given to Plan::forward or Sequence::append.
class Observer {
public:
  virtual ~Observer() = default;

  /// Called after each dispatch and before the next, on any one of the plan's threads. Its own
  /// time is not counted. It must not use the plan. What it throws reaches the step's caller.
  virtual void observe(const DispatchReport &report) = 0;
};

} // namespace rlx
