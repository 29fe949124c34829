#include "runtime/sampling/Blocks.h"

#include <cstdint>
#include <cstring>

#ifdef __x86_64__
#define RLX_CLONES __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define RLX_CLONES
#endif

namespace rlx {
namespace {

// Vectors cross calls only by reference, because the clones differ in how they would pass them.
constexpr size_t kLanes = 16;
using Floats = float __attribute__((vector_size(kLanes * sizeof(float))));
using Words = uint32_t __attribute__((vector_size(kLanes * sizeof(float))));

[[gnu::always_inline]] inline void load(Floats &vector, const float *from) {
  std::memcpy(&vector, from, sizeof vector);
}

/// Folds the upper half onto the lower until one lane is left.
template <class Fold>
[[gnu::always_inline]] inline float foldLanes(const Floats &vector, Fold fold) {
  auto eight = __builtin_shufflevector(vector, vector, 0, 1, 2, 3, 4, 5, 6, 7);
  fold(eight, __builtin_shufflevector(vector, vector, 8, 9, 10, 11, 12, 13, 14, 15));
  auto four = __builtin_shufflevector(eight, eight, 0, 1, 2, 3);
  fold(four, __builtin_shufflevector(eight, eight, 4, 5, 6, 7));
  fold(four, __builtin_shufflevector(four, four, 2, 3, 0, 1));
  fold(four, __builtin_shufflevector(four, four, 1, 0, 3, 2));
  return four[0];
}

constexpr auto kAdd = [](auto &into, const auto &other) { into += other; };
constexpr auto kMaximum = [](auto &into, const auto &other) { into = into > other ? into : other; };

RLX_CLONES float maximumOf(const float *values) {
  Floats even = Floats{} - kInfinity;
  Floats odd = even;
  // Without its sign, a NaN's bits are greater than any number's.
  Words magnitude = {};
  for (size_t at = 0; at < kBlockSize; at += 2 * kLanes) {
    Floats first;
    Floats second;
    load(first, values + at);
    load(second, values + at + kLanes);
    kMaximum(even, first);
    kMaximum(odd, second);
    Words both = reinterpret_cast<Words>(first) << 1;
    kMaximum(both, reinterpret_cast<Words>(second) << 1);
    kMaximum(magnitude, both);
  }
  kMaximum(even, odd);
  return foldLanes(magnitude > 0xFF000000 ? Floats{} + kInfinity : even, kMaximum);
}

RLX_CLONES size_t findIn(const float *values, size_t start, float floor) {
  for (size_t at = start; at < kBlockSize; ++at) {
    for (; at % kLanes == 0 && at < kBlockSize; at += kLanes) {
      Floats vector;
      load(vector, values + at);
      if (foldLanes(vector, kMaximum) >= floor)
        break;
    }
    if (at < kBlockSize && values[at] >= floor)
      return at;
  }
  return kBlockSize;
}

// One long chain of dependent operations would fill the processor's queues and leave its units
// idle, so the work is in two loops.
RLX_CLONES float weigh(float *values, float best, float scale, float floor) {
  // Adding this rounds to a whole number, and leaves that number in the low bits.
  constexpr float kRound = 0x1.8p23F;
  constexpr size_t kVectors = kBlockSize / kLanes;
  Floats fractions[kVectors];
  Words exponents[kVectors];
  for (size_t at = 0; at < kVectors; ++at) {
    Floats power;
    load(power, values + at * kLanes);
    power = (power - best) * scale;
    kMaximum(power, Floats{} - 64);
    const Floats whole = power + kRound;
    fractions[at] = power - (whole - kRound);
    exponents[at] = reinterpret_cast<Words>(whole) << 23;
  }
  Floats sum = {};
  for (size_t at = 0; at < kVectors; ++at) {
    // A minimax fit of 2^f from -1/2 to 1/2.
    const Floats f = fractions[at];
    const Floats square = f * f;
    const Floats mantissa =
        ((0.009582856F * square + 0.24024099F) + 0.05590644F * f) * square + (0.6931242F * f + 1);
    Floats weight = reinterpret_cast<Floats>(reinterpret_cast<Words>(mantissa) + exponents[at]);
    weight = weight >= floor ? weight : Floats{};
    std::memcpy(values + at * kLanes, &weight, sizeof weight);
    sum += weight;
  }
  return foldLanes(sum, kAdd);
}

RLX_CLONES float sumOf(const float *weights, float floor) {
  Floats sum = {};
  for (size_t at = 0; at < kBlockSize; at += kLanes) {
    Floats weight;
    load(weight, weights + at);
    sum += weight >= floor ? weight : Floats{};
  }
  return foldLanes(sum, kAdd);
}

} // namespace

float blockMaximum(Block values) { return maximumOf(values.data()); }

size_t findAtLeast(Block values, size_t start, float floor) {
  return findIn(values.data(), start, floor);
}

float weighBlock(Block values, float best, float scale, float floor) {
  return weigh(values.data(), best, scale, floor);
}

float sumAtLeast(Block weights, float floor) { return sumOf(weights.data(), floor); }

} // namespace rlx
