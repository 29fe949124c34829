// Each lane of a vector works on a column of its own, so every step is plain vector arithmetic,
// and the result does not depend on the instructions that the compiler's machine has.

#include "compiler/weights/Quantize.h"

// Everything is inlined, so that it can be compiled once more for AVX2.
#define RLXC_INLINE [[gnu::always_inline]] inline

namespace rlxc {
namespace {

constexpr int kDepth = 64;
constexpr int kLanes = 8;
using Floats = float __attribute__((vector_size(kLanes * 4)));
using Ints = int32_t __attribute__((vector_size(kLanes * 4)));
using Group = std::array<Floats, kDepth>;

// Vectors are passed by reference, as by value their convention differs with AVX2.

RLXC_INLINE void keepGreater(Floats &a, const Floats &b) { a = a < b ? b : a; }

/// Any nearby bf16 will do for a scale, so ties need no care.
RLXC_INLINE void roundToBf16(Floats &x) {
  x = reinterpret_cast<Floats>((reinterpret_cast<Ints>(x) + 0x8000) & -0x10000);
}

/// Multiplies by the Hadamard matrix, whose square is 64 times the identity, and by `factor`.
RLXC_INLINE void rotate(Group &group, float factor) {
  for (int distance = 1; distance < kDepth; distance *= 2)
    for (int first = 0; first < kDepth; first += 2 * distance)
      for (int index = first; index < first + distance; ++index) {
        const Floats difference = group[index] - group[index + distance];
        group[index] += group[index + distance];
        group[index + distance] = difference;
      }
  for (Floats &weight : group)
    weight *= factor;
}

/// The scales to try, as multiples of the one that puts the largest weight on the lowest level.
/// With few levels it pays to clip or to mirror them; with many, only luck in rounding is left.
std::span<const float> stretchesFor(int bits) {
  static constexpr std::array kFour = {0.84F, 0.9F,   0.95F,  1.0F,   1.05F,  1.1F,  1.16F,
                                       1.23F, -0.93F, -0.99F, -1.05F, -1.11F, -1.18F};
  static constexpr std::array kSix = {0.91F, 0.94F, 0.96F, 0.98F, 1.0F, 1.02F, 1.04F, 1.07F};
  static constexpr std::array kEight = {0.994F, 1.0F, 1.006F, 1.012F, 1.018F, 1.024F, 1.03F};
  if (bits == 4)
    return kFour;
  return bits == 8 ? std::span<const float>(kEight) : kSix;
}

class Search {
public:
  RLXC_INLINE explicit Search(const IntegerFormat &format) : format_(format) {
    for (size_t code = 1; code < format.table.size(); ++code) {
      midpoints_[code - 1] = (format.table[code - 1] + format.table[code]) / 2.0F;
      gaps_[code - 1] = format.table[code] - format.table[code - 1];
      widestGap_ = std::max(widestGap_, gaps_[code - 1]);
    }
  }

  /// Finds the scale, and the levels, that come closest to the weights.
  RLXC_INLINE void run(const Group &weights, Floats &scale, Group &levels) {
    Floats extreme{};
    for (const Floats &weight : weights)
      extreme = extreme * extreme < weight * weight ? weight : extreme;
    const Floats sign = extreme < 0 ? Floats{} + 1 : Floats{} - 1;
    Floats first = extreme * sign / static_cast<float>(format_.lowestLevel());
    Floats safe = first;
    Floats norm;
    greatestSquaredNorm(weights, norm);
    norm = __builtin_elementwise_sqrt(norm);
    // Rounding moves each level by at most half a gap, and the scale by 2⁻⁸.
    const float slack = std::sqrt(format_.chainDepth / 2.0F) * widestGap_ / 2;
    keepGreater(first, norm / static_cast<float>(format_.normLimit));
    keepGreater(safe, norm * (1.005F / (format_.normLimit - slack)));
    bestGain_ = Floats{} - 1;
    bestInverse_ = bestScale_ = Floats{};
    consider(weights, safe * sign, levels);
    for (const float stretch : stretchesFor(format_.bits))
      consider(weights, first * sign * stretch, levels);
    toLevels(weights, bestInverse_, levels);
    scale = bestScale_;
  }

private:
  RLXC_INLINE void toLevels(const Group &weights, const Floats &inverse, Group &levels) const {
    const Floats lowest = Floats{} + static_cast<float>(format_.lowestLevel());
    const Floats highest = Floats{} + static_cast<float>(format_.highestLevel());
    for (int index = 0; index < kDepth; ++index) {
      const Floats x = weights[index] * inverse;
      Floats level = lowest;
      if (format_.table.empty()) {
        keepGreater(level, x);
        level = ((level < highest ? level : highest) + 0x1.8p23F) - 0x1.8p23F;
      } else {
        Ints above{};
#pragma clang loop unroll(full)
        for (size_t gap = 0; gap < gaps_.size(); ++gap)
          above += (x > midpoints_[gap]) & gaps_[gap];
        level += __builtin_convertvector(above, Floats);
      }
      levels[index] = level;
    }
  }

  /// Over the sums of each chain; see IntegerFormat::chainDepth.
  RLXC_INLINE void greatestSquaredNorm(const Group &numbers, Floats &greatest) const {
    greatest = Floats{};
    for (int chain = 0; chain < kDepth; chain += format_.chainDepth) {
      std::array<Floats, IntegerFormat::kStepDepth> squares{};
      for (int step = chain; step < chain + format_.chainDepth; step += squares.size())
        for (size_t index = 0; index < squares.size(); ++index)
          squares[index] += numbers[step + index] * numbers[step + index];
      keepGreater(greatest, squares[0] + squares[1]);
      keepGreater(greatest, squares[2] + squares[3]);
    }
  }

  /// Rounds with one scale, fits the scale to the levels found, and keeps the pair if it is best.
  RLXC_INLINE void consider(const Group &weights, const Floats &trial, Group &levels) {
    Floats scale = trial;
    roundToBf16(scale);
    const Floats inverse = scale * scale > 0 ? 1 / scale : Floats{};
    toLevels(weights, inverse, levels);
    std::array<Floats, 2> products{};
    std::array<Floats, 2> squares{};
    for (int index = 0; index < kDepth; index += 2)
      for (int half = 0; half < 2; ++half) {
        products[half] += levels[index + half] * weights[index + half];
        squares[half] += levels[index + half] * levels[index + half];
      }
    const Floats product = products[0] + products[1];
    const Floats square = squares[0] + squares[1];
    scale = square > 0 ? product / square : Floats{};
    roundToBf16(scale);
    // By how much the squared error is less than the weights' own square.
    const Floats gain = scale * (2 * product - scale * square);
    Floats norm;
    greatestSquaredNorm(levels, norm);
    const Ints better =
        (gain > bestGain_) & (norm <= static_cast<float>(format_.normLimit * format_.normLimit));
    bestGain_ = better ? gain : bestGain_;
    bestInverse_ = better ? inverse : bestInverse_;
    bestScale_ = better ? scale : bestScale_;
  }

  const IntegerFormat &format_;
  std::array<float, 15> midpoints_{};
  std::array<int32_t, 15> gaps_{};
  int32_t widestGap_ = 1;
  Floats bestGain_{};
  Floats bestInverse_{};
  Floats bestScale_{};
};

RLXC_INLINE void quantizeColumns(const IntegerFormat &format, float *weights, int64_t stride,
                                 QuantizedBlock *blocks) {
  std::array<uint8_t, 256> codeOfLevel{};
  for (int code = 0; code < 1 << format.bits; ++code)
    codeOfLevel[static_cast<uint8_t>(format.level(code))] = code;
  Search search(format);
  for (int first = 0; first < kPanelColumns; first += kLanes) {
    Group group;
    for (int lane = 0; lane < kLanes; ++lane)
      for (int index = 0; index < kDepth; ++index)
        group[index][lane] = weights[(first + lane) * stride + index];
    rotate(group, 1.0F / kDepth);
    Floats scale;
    Group levels;
    search.run(group, scale, levels);
    for (int index = 0; index < kDepth; ++index)
      group[index] = levels[index] * scale;
    rotate(group, 1);
    for (int lane = 0; lane < kLanes; ++lane) {
      QuantizedBlock &block = blocks[first + lane];
      block.scale = reinterpret_cast<Ints>(scale)[lane] >> 16;
      for (int index = 0; index < kDepth; ++index) {
        block.codes[index] = codeOfLevel[static_cast<int>(levels[index][lane]) & 0xff];
        weights[(first + lane) * stride + index] = group[index][lane];
      }
    }
  }
}

#if defined(__x86_64__)
[[gnu::target("avx2")]] void quantizeWithAvx2(const IntegerFormat &format, float *weights,
                                              int64_t stride, QuantizedBlock *blocks) {
  quantizeColumns(format, weights, stride, blocks);
}
#endif

} // namespace

void quantizeUnit(const IntegerFormat &format, float *weights, int64_t stride,
                  std::span<QuantizedBlock, kPanelColumns> blocks) {
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx2"))
    return quantizeWithAvx2(format, weights, stride, blocks.data());
#endif
  quantizeColumns(format, weights, stride, blocks.data());
}

} // namespace rlxc
