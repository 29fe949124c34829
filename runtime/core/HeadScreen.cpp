#include "runtime/core/HeadScreen.h"

#include "runtime/core/Abi.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace rlx {
namespace {

using abi::kPanelColumns;

constexpr int kLongestPause = 64;

/// NaN is passed over. It stays in the logits, where the sampler reports it.
float greatest(std::span<const float> numbers) {
  using Floats = float __attribute__((vector_size(32)));
  constexpr size_t kLanes = sizeof(Floats) / sizeof(float);
  Floats peaks = Floats{} - INFINITY;
  for (; numbers.size() >= kLanes; numbers = numbers.subspan(kLanes)) {
    Floats some;
    std::memcpy(&some, numbers.data(), sizeof some);
    peaks = peaks < some ? some : peaks;
  }
  float peak = -INFINITY;
  for (size_t lane = 0; lane < kLanes; ++lane)
    peak = std::max(peak, peaks[lane]);
  for (const float number : numbers)
    peak = std::max(peak, number);
  return peak;
}

/// The `rank`-th greatest, counting from 1, or minus infinity if there are fewer.
float nthGreatest(std::vector<float> &numbers, size_t rank) {
  if (numbers.size() < rank)
    return -INFINITY;
  std::ranges::nth_element(numbers, numbers.begin() + rank - 1, std::greater<>());
  return numbers[rank - 1];
}

} // namespace

HeadScreen::HeadScreen(int vocabulary)
    : vocabulary_(vocabulary), panels_((vocabulary_ + kPanelColumns - 1) / kPanelColumns),
      adjusted_(panels_), rounds_(panels_) {
  peaks_.reserve(abi::kScreenRows * panels_);
  list_.reserve(panels_);
  ranked_.reserve(vocabulary_);
}

bool HeadScreen::isWorthTrying(const Shortlist &shortlist, size_t rows) {
  if (shortlist.best <= 0 || shortlist.best * size_t{8} > panels_ || rows > abi::kScreenRows)
    return false;
  if (pause_ == 0)
    return true;
  --pause_;
  return false;
}

void HeadScreen::markAdjusted(std::span<const Token> tokens, const Shortlist &shortlist) {
  for (const Token token : tokens) {
    if (token < 0 || static_cast<size_t>(token) >= vocabulary_)
      continue;
    adjusted_[token / kPanelColumns] |= uint64_t{1} << token % kPanelColumns;
    if (shortlist.adjustedMayRise)
      rounds_[token / kPanelColumns] = 1;
  }
}

std::span<const int32_t> HeadScreen::listPanels(uint8_t round) {
  list_.clear();
  for (size_t panel = 0; panel < panels_; ++panel)
    if (rounds_[panel] == round)
      list_.push_back(panel);
  return list_;
}

std::span<const int32_t> HeadScreen::firstPanels(std::span<const float> bounds,
                                                 const Shortlist &shortlist,
                                                 std::span<const Token> fed) {
  std::ranges::fill(adjusted_, 0);
  std::ranges::fill(rounds_, 0);
  markAdjusted(shortlist.adjusted, shortlist);
  markAdjusted(fed, shortlist);
  peaks_.clear();
  for (; !bounds.empty(); bounds = bounds.subspan(vocabulary_)) {
    for (size_t first = 0; first < vocabulary_; first += kPanelColumns)
      peaks_.push_back(
          greatest(bounds.subspan(first, std::min<size_t>(kPanelColumns, vocabulary_ - first))));
    const std::span peaks = std::span(peaks_).last(panels_);
    ranked_.assign(peaks.begin(), peaks.end());
    // A few to spare, as the highest bounds are not always those of the best logits.
    const float least = nthGreatest(ranked_, shortlist.best + 3);
    for (size_t panel = 0; panel < panels_; ++panel)
      if (peaks[panel] >= least)
        rounds_[panel] = 1;
  }
  return listPanels(1);
}

float HeadScreen::thresholdOf(std::span<const float> row, const Shortlist &shortlist) {
  const size_t limit = std::min<size_t>(vocabulary_, std::max(shortlist.tokenLimit, 0));
  ranked_.clear();
  for (const size_t panel : list_)
    for (size_t token = panel * kPanelColumns;
         token < std::min<size_t>(limit, (panel + 1) * kPanelColumns); ++token)
      if (!(adjusted_[panel] >> token % kPanelColumns & 1) && !std::isnan(row[token]))
        ranked_.push_back(row[token]);
  return nthGreatest(ranked_, shortlist.best);
}

std::span<const int32_t> HeadScreen::secondPanels(std::span<const float> logits,
                                                  const Shortlist &shortlist) {
  const size_t rows = logits.size() / vocabulary_;
  for (size_t row = 0; row < rows; ++row) {
    const float threshold = thresholdOf(logits.subspan(row * vocabulary_, vocabulary_), shortlist);
    for (size_t panel = 0; panel < panels_; ++panel)
      if (rounds_[panel] == 0 && peaks_[row * panels_ + panel] >= threshold)
        rounds_[panel] = 2;
  }
  const bool paid = std::ranges::count(rounds_, 0) * 2 > std::ssize(rounds_);
  pause_ = paid ? 0 : nextPause_;
  nextPause_ = paid ? 0 : std::min(2 * nextPause_ + 1, kLongestPause);
  return listPanels(2);
}

} // namespace rlx
