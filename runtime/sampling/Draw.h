#pragma once

#include "rlx/Sampling.h"
#include "runtime/sampling/Blocks.h"

#include <random>
#include <vector>

namespace rlx {

/// The stages that work on probabilities: temperature, top-p, min-p and the random choice.
class Draw {
public:
  Draw(const SamplingOptions &options, size_t tokenLimit);

  /// Returns the chosen logit's index. `maxima` has each block's greatest logit, and `best` is
  /// the greatest of those. The logits are overwritten.
  size_t choose(Blocks &blocks, std::span<const float> maxima, float best);

private:
  /// The tokens that rank before one: those that weigh more, or as much and have a lower index.
  struct Ahead {
    float weight;
    size_t index;

    /// The least weight with which the token at `other` is one of them.
    float floorAt(size_t other) const;
  };

  double weigh(Blocks &blocks, std::span<const float> maxima, float best, float floor);
  double narrow(Blocks &blocks, const Ahead &allowed);
  size_t pick(Blocks &blocks, const Ahead &allowed, double total);

  float scale_;
  float topP_;
  float minP_;
  /// The standard fixes this engine's output, unlike that of the distributions.
  std::mt19937_64 random_;
  /// By block: its greatest weight, and the sum of the weights that may still be chosen.
  std::vector<float> peaks_;
  std::vector<float> sums_;
};

} // namespace rlx
