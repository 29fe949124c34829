#pragma once

#include "rlx/Plan.h"

namespace rlx {

/// Decides which panels of the head have to be computed for a shortlist.
///
/// It starts from logits that are upper bounds. The panels with the highest bounds are computed
/// first, and their best logits give a threshold. A panel whose bounds are all below that cannot
/// hold any of the best, so it is left alone.
class HeadScreen {
public:
  explicit HeadScreen(int vocabulary);

  /// Whether to screen this step. When logits are too flat for the bounds to exclude much,
  /// screening only adds work, so it then pauses for longer and longer.
  bool isWorthTrying(const Shortlist &shortlist, size_t rows);

  /// `fed` are tokens that count as adjusted too. The result is ascending.
  std::span<const int32_t> firstPanels(std::span<const float> bounds, const Shortlist &shortlist,
                                       std::span<const Token> fed);
  /// The rest, once the first ones in `logits` are exact.
  std::span<const int32_t> secondPanels(std::span<const float> logits, const Shortlist &shortlist);

private:
  void markAdjusted(std::span<const Token> tokens, const Shortlist &shortlist);
  float thresholdOf(std::span<const float> row, const Shortlist &shortlist);
  std::span<const int32_t> listPanels(uint8_t round);

  const size_t vocabulary_;
  const size_t panels_;
  /// For each row, each panel's greatest bound.
  std::vector<float> peaks_;
  /// For each panel, a bit for each adjusted token.
  std::vector<uint64_t> adjusted_;
  /// For each panel, the round that computes it, or 0.
  std::vector<uint8_t> rounds_;
  std::vector<int32_t> list_;
  std::vector<float> ranked_;
  int pause_ = 0;
  int nextPause_ = 0;
};

} // namespace rlx
