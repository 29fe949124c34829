#include "runtime/sampling/Draw.h"

#include <bit>
#include <cmath>
#include <numbers>

namespace rlx {
namespace {

/// Lighter tokens are never chosen. A million of them together have one chance in a million.
constexpr float kNegligible = 0x1p-40F;

/// The last index whose edge is at most `target`. Random targets would defeat a search that
/// branches.
size_t findShare(std::span<const double> edges, double target) {
  size_t first = 0;
  for (size_t count = edges.size(); count > 1; count -= count / 2)
    first += count / 2 * (edges[first + count / 2] <= target);
  return first;
}

} // namespace

Draw::Draw(const SamplingOptions &options, size_t tokenLimit)
    : scale_(static_cast<float>(std::min<double>(
          std::numbers::log2e / (options.temperature == 0 ? 1 : options.temperature),
          std::numeric_limits<float>::max()))),
      topP_(options.topP), minP_(std::max(options.minP, kNegligible)),
      random_(options.seed ? *options.seed : std::random_device()()) {
  summaries_.reserve(Blocks::countFor(tokenLimit));
  edges_.reserve(Blocks::countFor(tokenLimit) + 1);
}

float Draw::Ahead::floorAt(size_t other) const {
  // A positive float's successor has the next bit pattern.
  return std::bit_cast<float>(std::bit_cast<uint32_t>(weight) + (other >= index));
}

void Draw::start(std::span<const float> maxima, float best) {
  best_ = best;
  summaries_.resize(maxima.size());
  edges_.resize(maxima.size() + 1);
  std::array<float, kBlockSize> peaks{};
  double edge = 0;
  for (size_t block = 0; block < maxima.size(); ++block) {
    if (block % kBlockSize == 0) {
      peaks.fill(-kInfinity);
      std::copy_n(&maxima[block], std::min(kBlockSize, maxima.size() - block), peaks.begin());
      weighBlock(peaks, best_, scale_, kNegligible);
    }
    const float peak = peaks[block % kBlockSize];
    summaries_[block] = {peak, peak * kBlockSize, false};
    edges_[block + 1] = edge += peak >= minP_ ? peak * kBlockSize : 0;
  }
}

float Draw::weigh(Blocks &blocks, size_t block) {
  Summary &summary = summaries_[block];
  if (!summary.weighed && summary.peak > 0) {
    summary.total = weighBlock(blocks[block], best_, scale_, kNegligible);
    summary.weighed = true;
  }
  return summary.total;
}

float Draw::sumAhead(Blocks &blocks, size_t block, const Ahead &ahead) {
  const size_t begin = block * kBlockSize;
  if (summaries_[block].peak < ahead.floorAt(begin))
    return 0;
  weigh(blocks, block);
  const Block weights = blocks[block];
  float sum = sumAtLeast(weights, ahead.floorAt(begin + kBlockSize - 1));
  if (ahead.index / kBlockSize == block) {
    const auto ties = std::ranges::count(weights.first(ahead.index - begin), ahead.weight);
    sum += static_cast<float>(ties) * ahead.weight;
  }
  return sum;
}

double Draw::weighAll(Blocks &blocks) {
  double whole = 0;
  for (size_t block = 0; block < blocks.size(); ++block)
    whole += weigh(blocks, block);
  return whole;
}

double Draw::weighAtLeast(Blocks &blocks, float floor) {
  double sum = 0;
  for (size_t block = 0; block < blocks.size(); ++block)
    sum += sumAhead(blocks, block, {floor, SIZE_MAX});
  return sum;
}

// What the tokens that top-p keeps weigh. The lightest of them is found by bisection over the bits
// of a float, which takes no sorting: it is at least `low`, and less than `high`.
double Draw::weighTopP(Blocks &blocks, double whole) {
  const double target = std::max(topP_ * whole, 1.0);
  const auto weightOf = [](uint32_t bits) { return std::bit_cast<float>(bits); };
  uint32_t low = std::bit_cast<uint32_t>(kNegligible);
  uint32_t high = std::bit_cast<uint32_t>(1.0F) + 1;
  double fromLow = whole;
  double fromHigh = 0;
  while (high - low > 1) {
    // The sum passes the target by less than one token, here too little to matter.
    if (weightOf(high) < 0x1p-13 * target)
      return target;
    if (fromLow - fromHigh < 1.5 * weightOf(low)) // Only one token is left between the two.
      return fromLow;
    const uint32_t middle = low + (high - low) / 2;
    const double sum = weighAtLeast(blocks, weightOf(middle));
    (sum >= target ? low : high) = middle;
    (sum >= target ? fromLow : fromHigh) = sum;
  }
  return fromHigh + std::ceil((target - fromHigh) / weightOf(low)) * weightOf(low);
}

float Draw::probability(Blocks &blocks, size_t index, float other) {
  const double whole = weighAll(blocks);
  // Each stage keeps the heaviest tokens, so one's are among the other's.
  double kept = topP_ < 1 ? weighTopP(blocks, whole) : whole;
  if (minP_ > kNegligible)
    kept = std::min(kept, weighAtLeast(blocks, minP_));
  if (other > -kInfinity)
    kept += std::exp2((other - best_) * scale_);
  return static_cast<float>(blocks[index / kBlockSize][index % kBlockSize] / kept);
}

// A point that falls in a block's share but past its weights is drawn again. A share is at most
// kBlockSize times too large, so that is also the most tries that it takes on average.
size_t Draw::pick(Blocks &blocks, const Ahead &allowed) {
  while (true) {
    double target = static_cast<double>(random_() >> 11) * 0x1p-53 * edges_.back();
    const size_t block = findShare(edges_, target);
    target -= edges_[block];
    if (block == blocks.size() || target >= weigh(blocks, block) ||
        target >= sumAhead(blocks, block, allowed))
      continue;
    const Block weights = blocks[block];
    for (size_t at = 0; at < kBlockSize; ++at) {
      const size_t index = block * kBlockSize + at;
      target -= weights[at] >= allowed.floorAt(index) ? weights[at] : 0;
      if (target < 0)
        return index;
    }
  }
}

// Whether `weight` is less than p of the whole. Blocks are weighed, the heavy ones first, until
// the bounds on the whole settle it.
bool Draw::isBelowTopP(Blocks &blocks, double weight) {
  for (const float floor : {kInfinity, 0x1p-8F, 0x1p-14F, 0x1p-20F}) {
    double least = 0;
    double most = 0;
    for (size_t block = 0; block < blocks.size(); ++block) {
      const Summary &summary = summaries_[block];
      most += summary.peak >= floor ? weigh(blocks, block) : summary.total;
      least += summary.weighed ? summary.total : summary.peak;
    }
    if (weight < topP_ * least || weight >= topP_ * most)
      return weight < topP_ * least;
  }
  return weight < topP_ * weighAll(blocks);
}

// Top-p keeps a token if those ahead of it weigh less than p in all. Rather than sort to find where
// that ends, this draws a token and tests it. If it fails, so would all behind it, and the next
// draw is among those ahead. Each draw is in proportion to the weights over a superset of the kept
// tokens, so the result is exact, after about 1 + ln(1 / p) draws.
size_t Draw::choose(Blocks &blocks) {
  Ahead allowed{minP_, SIZE_MAX};
  while (true) {
    const size_t index = pick(blocks, allowed);
    if (topP_ == 1)
      return index;
    allowed = {blocks[index / kBlockSize][index % kBlockSize], index};
    double ahead = 0;
    for (size_t block = 0; block < blocks.size(); ++block)
      edges_[block + 1] = ahead += sumAhead(blocks, block, allowed);
    if (ahead == 0 || isBelowTopP(blocks, ahead))
      return index;
  }
}

} // namespace rlx
