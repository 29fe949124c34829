#include "runtime/sampling/TopK.h"

#include <functional>

namespace rlx {

TopK::TopK(size_t k, size_t tokenLimit) : k_(k) {
  // Every logit may tie. Memory that is reserved and never touched costs nothing.
  logits_.reserve(tokenLimit);
  tokens_.reserve(tokenLimit);
  scratch_.reserve(tokenLimit);
}

float TopK::kthOf(std::span<const float> values) {
  constexpr float kLowest = std::numeric_limits<float>::lowest();
  if (values.size() < k_)
    return kLowest;
  scratch_.assign(values.begin(), values.end());
  std::nth_element(scratch_.begin(), scratch_.begin() + (k_ - 1), scratch_.end(), std::greater());
  return std::max(scratch_[k_ - 1], kLowest);
}

float TopK::prune() {
  const float floor = kthOf(logits_);
  size_t kept = 0;
  for (size_t index = 0; index < logits_.size(); ++index) {
    logits_[kept] = logits_[index];
    tokens_[kept] = tokens_[index];
    kept += logits_[index] >= floor;
  }
  logits_.resize(kept);
  tokens_.resize(kept);
  return floor;
}

void TopK::gather(Blocks &blocks, std::span<const float> maxima) {
  logits_.clear();
  tokens_.clear();
  // k blocks reach this, so k logits do. Unless k nears the number of blocks, few more do.
  float floor = kthOf(maxima);
  size_t pruneAt = 2 * k_ + kBlockSize;
  for (size_t index = 0; index < blocks.size(); ++index) {
    if (maxima[index] < floor)
      continue;
    const Block block = blocks[index];
    for (size_t at = 0; (at = findAtLeast(block, at, floor)) < kBlockSize; ++at) {
      logits_.push_back(block[at]);
      tokens_.push_back(static_cast<Token>(index * kBlockSize + at));
    }
    if (logits_.size() >= pruneAt) {
      floor = prune();
      pruneAt = 2 * logits_.size() + kBlockSize;
    }
  }
  prune();
}

} // namespace rlx
