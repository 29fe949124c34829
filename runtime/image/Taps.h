#pragma once

#include "runtime/image/ImageSettings.h"

#include <cstdint>
#include <span>
#include <vector>

namespace rlx {

/// How a run of outputs along one axis is made from its inputs, with the fixed-point weights that
/// PyTorch uses for 8-bit images:
///
///     output[i] = clamp(round(sum over j of input[first(i) + j] * weights(i)[j] / 2^shift))
class Taps {
public:
  /// For `count` outputs from `start` on, of an axis that goes from `inputs` to `outputs` samples.
  Taps(ResizeFilter filter, int inputs, int outputs, int start, int count);

  int shift() const { return shift_; }
  /// Neither first() nor end() ever falls as `i` grows.
  int first(int i) const { return firsts_[i]; }
  int end(int i) const { return first(i) + weights(i).size(); }
  std::span<const int16_t> weights(int i) const {
    return {weights_.data() + offsets_[i], weights_.data() + offsets_[i + 1]};
  }

private:
  int shift_ = 0;
  std::vector<int> firsts_;
  std::vector<size_t> offsets_{0};
  std::vector<int16_t> weights_;
};

} // namespace rlx
