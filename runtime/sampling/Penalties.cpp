#include "runtime/sampling/Penalties.h"

#include "runtime/support/Fail.h"

#include <algorithm>

namespace rlx {

Penalties::Penalties(const SamplingOptions &options, int tokenLimit, std::span<const Token> prompt)
    : repetition_(options.repetitionPenalty), presence_(options.presencePenalty),
      frequency_(options.frequencyPenalty),
      penalizes_(repetition_ != 1 || presence_ != 0 || frequency_ != 0),
      mayRaise_(repetition_ < 1 || presence_ < 0 || frequency_ < 0) {
  if (!penalizes_ && options.logitBias.empty())
    return;
  places_.resize(tokenLimit);
  tokens_.reserve(tokenLimit);
  entries_.reserve(tokenLimit);
  for (const auto &[token, bias] : options.logitBias) {
    if (token >= tokenLimit)
      fail("the logit bias names token {}, but ids go up to {}", token, tokenLimit - 1);
    entryOf(token).bias = bias;
    mayRaise_ |= bias > 0;
  }
  if (repetition_ != 1)
    for (const Token token : prompt)
      if (token >= 0 && token < tokenLimit) // others, such as media placeholders, are never chosen
        entryOf(token).inPrompt = true;
}

Penalties::Entry &Penalties::entryOf(Token token) {
  if (places_[token] == 0) {
    tokens_.push_back(token);
    entries_.emplace_back();
    places_[token] = entries_.size();
  }
  return entries_[places_[token] - 1];
}

void Penalties::countGenerated(Token token) {
  if (penalizes_)
    ++entryOf(token).generated;
}

void Penalties::apply(std::span<float> logits) const {
  for (size_t index = 0; index < tokens_.size(); ++index) {
    const Entry &entry = entries_[index];
    float logit = logits[tokens_[index]] + entry.bias;
    if (entry.inPrompt || entry.generated > 0) {
      // A branch on the logit's sign would be mispredicted half of the time.
      const float times = logit * repetition_;
      const float over = logit / repetition_;
      logit = repetition_ > 1 ? std::min(times, over) : std::max(times, over);
    }
    if (entry.generated > 0)
      logit -= presence_ + frequency_ * static_cast<float>(entry.generated);
    logits[tokens_[index]] = logit;
  }
}

} // namespace rlx
