#pragma once

#include "rlx/Observer.h"
#include "rlx/Plan.h"

#include <map>

namespace rlxc::cli {

/// The most that this machine can do.
struct Limits {
  double readBytesPerSecond = 0;
  /// A multiply-add is two. An arithmetic that the variant has no instruction for is absent.
  std::map<rlx::Arithmetic, double> operationsPerSecond;

  /// Measures them on `threads` threads, with the instructions of a variant that runs here.
  static Limits measure(const rlx::PlanInfo::Variant &variant, int threads);
};

} // namespace rlxc::cli
