#include "runtime/core/ExpertPolicy.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <tuple>

namespace rlx {
namespace {

/// Scores halve by the time that the average expert has been chosen so many times. Counted in
/// steps, a memory that suits blocks of rows would be too short for single rows.
constexpr double kHalfLife = 4;

} // namespace

ExpertPolicy::ExpertPolicy(size_t experts, size_t capacity, int interval)
    : capacity_(std::min(capacity, experts)), interval_(interval), hot_(experts), scores_(experts),
      order_(experts) {
  std::iota(order_.begin(), order_.end(), 0);
}

void ExpertPolicy::observe(std::span<const int32_t> rows) {
  const double choices = std::accumulate(rows.begin(), rows.end(), 0.0);
  const double decay = std::exp2(-choices / (kHalfLife * scores_.size()));
  for (size_t expert = 0; expert < scores_.size(); ++expert)
    scores_[expert] = scores_[expert] * decay + rows[expert];

  sinceRefresh_ = (sinceRefresh_ + 1) % interval_;
  if (sinceRefresh_ == 0 || hotCount_ < capacity_)
    rank(/*evicting=*/sinceRefresh_ == 0);
}

void ExpertPolicy::rank(bool evicting) {
  // A tie goes to the expert that has the place, which spares a transfer.
  auto claim = [&](uint32_t expert) {
    return std::tuple(isHot(expert) && !evicting, scores_[expert], isHot(expert), ~expert);
  };
  std::ranges::nth_element(order_, order_.begin() + capacity_, std::greater(), claim);
  hotCount_ = 0;
  for (size_t place = 0; place < order_.size(); ++place) {
    const uint32_t expert = order_[place];
    hot_[expert] = place < capacity_ && (isHot(expert) || scores_[expert] > 0);
    hotCount_ += isHot(expert);
  }
}

} // namespace rlx
