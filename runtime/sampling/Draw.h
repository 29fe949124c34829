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

  /// A token's weight is its probability over the best token's. A block's logits are turned into
  /// weights only once its peak, the greatest of them, proves not to be enough.
  struct Summary {
    float peak;
    /// No less than the sum of the weights, and once they are known, equal to it.
    float total;
    bool weighed;
  };

  void summarize(std::span<const float> maxima);
  float weigh(Blocks &blocks, size_t block);
  float sumAhead(Blocks &blocks, size_t block, const Ahead &ahead);
  size_t pick(Blocks &blocks, const Ahead &allowed);
  bool isBelowTopP(Blocks &blocks, double weight);

  float scale_;
  float topP_;
  float minP_;
  /// The standard fixes this engine's output, unlike that of the distributions.
  std::mt19937_64 random_;
  float best_ = 0;
  std::vector<Summary> summaries_;
  /// Block b's share of a draw runs from edges_[b] to edges_[b + 1], and is at least the weight of
  /// its tokens that may still be chosen.
  std::vector<double> edges_;
};

} // namespace rlx
