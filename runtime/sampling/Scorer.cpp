#include "runtime/sampling/Scorer.h"

#include "runtime/support/Fail.h"

#include <cmath>
#include <numbers>

namespace rlx {
namespace {

constexpr int kMostTop = 100;

} // namespace

Scorer::Scorer(int top, int tokenLimit)
    : top_(top), limit_(tokenLimit), topK_(std::max(top, 1), tokenLimit) {
  if (top < 0 || top > kMostTop)
    fail("log-probabilities can be listed for 0 to {} likeliest tokens, not {}", kMostTop, top);
}

void Scorer::keep(std::span<const float> logits) {
  logits_.assign(logits.data(), logits.data() + limit_);
}

TokenLogprobs Scorer::score(Token chosen) {
  Blocks blocks(logits_);
  maxima_.clear();
  for (size_t index = 0; index < blocks.size(); ++index)
    maxima_.push_back(blockMaximum(blocks[index]));
  const float best = std::ranges::max(maxima_);
  if (!std::isfinite(best))
    fail("a logit is not a number. The weights may be damaged, or a value overflowed.");

  TokenLogprobs place{{chosen, logits_[chosen]}};
  topK_.gather(blocks, maxima_);
  for (size_t index = 0; index < topK_.logits().size(); ++index)
    place.top.push_back({topK_.token(index), topK_.logits()[index]});
  std::ranges::sort(place.top, {},
                    [](const Logprob &one) { return std::pair(-one.logprob, one.token); });
  place.top.resize(std::min(top_, place.top.size()));
  place.top.shrink_to_fit(); // Every token may have tied.

  double sum = 0;
  for (size_t index = 0; index < blocks.size(); ++index)
    sum += weighBlock(blocks[index], best, std::numbers::log2e_v<float>, 0x1p-60F);
  const auto normalize = [&, logSum = static_cast<float>(std::log(sum))](Logprob &one) {
    one.logprob = (one.logprob - best) - logSum;
  };
  normalize(place.chosen);
  std::ranges::for_each(place.top, normalize);
  return place;
}

} // namespace rlx
