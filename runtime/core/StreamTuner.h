#pragma once

#include "runtime/core/Abi.h"

namespace rlx {

/// Finds the way of streaming weights that this machine's memory likes best. Processors differ by
/// half in either direction and do not say which they are, so real decode steps are timed: now and
/// then one runs on a challenger, which takes over if it beats its neighbour twice in a row.
class StreamTuner {
public:
  abi::Streaming current() const;
  /// Takes the rate at which a step that ran on current() read its weights.
  void record(double bytesPerSecond);

private:
  int champion_ = 0;
  int challenger_ = 1;
  int wins_ = 0;
  int contests_ = 0;
  /// The champion's steps before the challenger's next one.
  int wait_ = 2;
  double championRate_ = 0;
};

} // namespace rlx
