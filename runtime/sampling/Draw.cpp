#include "runtime/sampling/Draw.h"

#include <bit>
#include <numbers>
#include <numeric>

namespace rlx {
namespace {

/// Lighter tokens are never chosen, so whole blocks of them need no exponential. A million of them
/// together have one chance in a million.
constexpr float kNegligible = 0x1p-40F;

double totalOf(std::span<const float> sums) {
  return std::accumulate(sums.begin(), sums.end(), 0.0);
}

/// Walks `count` weights until they pass `target`, and leaves in it how far into the last it lies.
/// If rounding makes them fall short, the last that is not zero is taken.
template <class WeightAt> size_t walk(size_t count, double &target, WeightAt weightAt) {
  size_t last = 0;
  for (size_t index = 0; index < count; ++index) {
    const float weight = weightAt(index);
    if (target < weight)
      return index;
    target -= weight;
    last = weight > 0 ? index : last;
  }
  target = kInfinity;
  return last;
}

} // namespace

Draw::Draw(const SamplingOptions &options, size_t tokenLimit)
    : scale_(static_cast<float>(std::min<double>(std::numbers::log2e / options.temperature,
                                                 std::numeric_limits<float>::max()))),
      topP_(options.topP), minP_(std::max(options.minP, kNegligible)),
      random_(options.seed ? *options.seed : std::random_device()()) {
  peaks_.reserve(Blocks::countFor(Blocks::countFor(tokenLimit)) * kBlockSize);
  sums_.reserve(Blocks::countFor(tokenLimit));
}

float Draw::Ahead::floorAt(size_t other) const {
  // A positive float's successor has the next bit pattern.
  return std::bit_cast<float>(std::bit_cast<uint32_t>(weight) + (other >= index));
}

double Draw::weigh(Blocks &blocks, std::span<const float> maxima, float best, float floor) {
  peaks_.assign(maxima.begin(), maxima.end());
  peaks_.resize(Blocks::countFor(maxima.size()) * kBlockSize, -kInfinity);
  for (size_t at = 0; at < peaks_.size(); at += kBlockSize)
    weighBlock(Block(&peaks_[at], kBlockSize), best, scale_, floor);

  sums_.resize(blocks.size());
  for (size_t index = 0; index < blocks.size(); ++index)
    sums_[index] = peaks_[index] > 0 ? weighBlock(blocks[index], best, scale_, floor) : 0;
  return totalOf(sums_);
}

double Draw::narrow(Blocks &blocks, const Ahead &allowed) {
  for (size_t index = 0; index < blocks.size(); ++index) {
    const size_t begin = index * kBlockSize;
    if (peaks_[index] < allowed.floorAt(begin)) {
      sums_[index] = 0;
      continue;
    }
    const Block weights = blocks[index];
    sums_[index] = sumAtLeast(weights, allowed.floorAt(begin + kBlockSize - 1));
    if (allowed.index / kBlockSize == index) {
      const auto ties = std::ranges::count(weights.first(allowed.index - begin), allowed.weight);
      sums_[index] += static_cast<float>(ties) * allowed.weight;
    }
  }
  return totalOf(sums_);
}

size_t Draw::pick(Blocks &blocks, const Ahead &allowed, double total) {
  double target = static_cast<double>(random_() >> 11) * 0x1p-53 * total;
  const size_t index = walk(sums_.size(), target, [&](size_t at) { return sums_[at]; });
  const Block weights = blocks[index];
  const size_t begin = index * kBlockSize;
  return begin + walk(kBlockSize, target, [&](size_t at) {
           return weights[at] >= allowed.floorAt(begin + at) ? weights[at] : 0;
         });
}

// Top-p keeps a token if those ahead of it weigh less than p in all. Rather than sort to find where
// that ends, this draws a token and tests it in one pass. If it fails, so would all behind it, and
// the next draw is among those ahead. Each draw is in proportion to the weights over a superset of
// the kept tokens, so the result is exact, after about 1 + ln(1 / p) draws.
size_t Draw::choose(Blocks &blocks, std::span<const float> maxima, float best) {
  Ahead allowed{minP_, SIZE_MAX};
  if (topP_ == 1)
    return pick(blocks, allowed, weigh(blocks, maxima, best, minP_));

  double total = weigh(blocks, maxima, best, kNegligible);
  const double limit = topP_ * total;
  if (minP_ > kNegligible)
    total = narrow(blocks, allowed);
  while (true) {
    const size_t index = pick(blocks, allowed, total);
    const float weight = blocks[index / kBlockSize][index % kBlockSize];
    if (total - weight < limit) // even if all the others are ahead
      return index;
    allowed = {weight, index};
    total = narrow(blocks, allowed);
    if (total < limit || total == 0)
      return index;
  }
}

} // namespace rlx
