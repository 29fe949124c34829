#pragma once

// Vector passes over one block of logits. They use only IEEE operations, in an order that does not
// depend on the width of the registers, so every processor gives the same bits.

#include <algorithm>
#include <array>
#include <cstddef>
#include <limits>
#include <span>

namespace rlx {

inline constexpr size_t kBlockSize = 256;
inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

using Block = std::span<float, kBlockSize>;

/// The greatest value, or plus infinity if one is NaN.
float blockMaximum(Block values);

/// The index of the first value from `start` on that is at least `floor`, or kBlockSize.
size_t findAtLeast(Block values, size_t start, float floor);

/// Replaces each logit with its weight, 2^((logit - best) * scale), or with 0 if that is below
/// `floor`, which must be above 2^-64. Returns their sum. The best logit weighs exactly 1, and
/// the others are within 4 parts in a million of the power.
float weighBlock(Block values, float best, float scale, float floor);

/// The sum of the weights that are at least `floor`.
float sumAtLeast(Block weights, float floor);

/// Values seen as whole blocks. A partial last block is a copy, filled up with minus infinity.
class Blocks {
public:
  explicit Blocks(std::span<float> values) : values_(values) {
    const std::span<float> rest = values.last(values.size() % kBlockSize);
    std::fill(std::ranges::copy(rest, tail_.begin()).out, tail_.end(), -kInfinity);
  }

  static size_t countFor(size_t values) { return (values + kBlockSize - 1) / kBlockSize; }
  size_t size() const { return countFor(values_.size()); }
  Block operator[](size_t index) {
    const std::span<float> rest = values_.subspan(index * kBlockSize);
    return rest.size() < kBlockSize ? Block(tail_) : rest.first<kBlockSize>();
  }

private:
  std::span<float> values_;
  std::array<float, kBlockSize> tail_;
};

} // namespace rlx
