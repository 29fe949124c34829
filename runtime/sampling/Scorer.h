#pragma once

#include "rlx/Logprobs.h"
#include "runtime/sampling/TopK.h"

namespace rlx {

/// Turns a row of logits into log-probabilities, over the ids below `tokenLimit`.
class Scorer {
public:
  /// `top` is how many of the likeliest tokens to list. One out of range throws.
  Scorer(int top, int tokenLimit);

  /// Copies the row, before sampling overwrites it.
  void keep(std::span<const float> logits);
  /// Once for each row that was kept. It leaves the tokens' bytes empty.
  TokenLogprobs score(Token chosen);

private:
  size_t top_;
  size_t limit_;
  TopK topK_;
  std::vector<float> logits_;
  std::vector<float> maxima_;
};

} // namespace rlx
