#pragma once

#include "rlx/Sampling.h"
#include "runtime/sampling/Blocks.h"

#include <random>
#include <vector>

namespace rlx {

/// The stages that work on probabilities: temperature, top-p, min-p and the random choice.
class Draw {
public:
  /// A temperature of 0 counts as 1.
  Draw(const SamplingOptions &options, size_t tokenLimit);

  /// Begins a row. `maxima` has each block's greatest logit, and `best` is the greatest of those.
  void start(std::span<const float> maxima, float best);
  /// Returns the chosen logit's index. The logits are overwritten.
  size_t choose(Blocks &blocks);
  /// The probability of a token among those that are kept and one more, whose logit is `other`.
  /// The logits are overwritten.
  float probability(Blocks &blocks, size_t index, float other);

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

  float weigh(Blocks &blocks, size_t block);
  float sumAhead(Blocks &blocks, size_t block, const Ahead &ahead);
  double weighAll(Blocks &blocks);
  double weighAtLeast(Blocks &blocks, float floor);
  double weighTopP(Blocks &blocks, double whole);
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
