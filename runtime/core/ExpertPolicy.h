#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace rlx {

/// Says which of one layer's experts deserve a place in the fast tier, whatever that is.
///
/// Free places go to experts as they are first chosen. After that the set changes only in every
/// `interval`th step, to the experts that the most rows have chosen lately.
class ExpertPolicy {
public:
  ExpertPolicy(size_t experts, size_t capacity, int interval);

  /// Takes how many rows of a step chose each expert. Call it before the step's experts are
  /// fetched, so that those that it promotes are fetched only once.
  void observe(std::span<const int32_t> rows);

  bool isHot(size_t expert) const { return hot_[expert]; }

private:
  void rank(bool evicting);

  size_t capacity_;
  int interval_;
  int sinceRefresh_ = 0;
  size_t hotCount_ = 0;
  std::vector<bool> hot_;
  std::vector<double> scores_;
  std::vector<uint32_t> order_;
};

} // namespace rlx
