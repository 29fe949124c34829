#pragma once

#include "rlx/Plan.h"
#include "runtime/sampling/Blocks.h"

#include <vector>

namespace rlx {

/// Gathers the k best logits and their ties, in the order of their ids, and never minus infinity.
class TopK {
public:
  TopK(size_t k, size_t tokenLimit);

  /// `maxima` has each block's greatest logit.
  void gather(Blocks &blocks, std::span<const float> maxima);

  std::span<float> logits() { return logits_; }
  Token token(size_t index) const { return tokens_[index]; }

private:
  /// The k-th greatest of these, or the least finite value if there are fewer.
  float kthOf(std::span<const float> values);
  /// Drops the gathered logits that are below the k-th, and returns it.
  float prune();

  size_t k_;
  std::vector<float> logits_;
  std::vector<Token> tokens_;
  std::vector<float> scratch_;
};

} // namespace rlx
