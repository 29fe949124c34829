#include "runtime/generation/Drafter.h"

#include <algorithm>
#include <bit>

namespace rlx {
namespace {

/// The n-grams that are indexed. The longer tells apart the places where the shorter occurs.
constexpr size_t kShortGram = 2;
constexpr size_t kLongGram = 4;
/// The weight of the newest outcome in a hit rate.
constexpr float kLearningRate = 1.0F / 12;
/// About the most that one more row adds to the time of a step with one row.
constexpr float kRowShare = 0.4F;

} // namespace

Drafter::Drafter(std::span<const Token> prompt, size_t room) {
  // Enough for all but very long replies, whose oldest n-grams are then forgotten.
  const size_t expected = prompt.size() + std::min<size_t>(room, 32768);
  text_.reserve(expected);
  ends_.resize(std::bit_ceil(4 * expected + 1024));
  for (const Token token : prompt)
    append(token);
}

void Drafter::add(Token token) {
  if (length_ > 0)
    hitRates_[length_] += ((text_[source_] == token ? 1 : 0) - hitRates_[length_]) * kLearningRate;
  append(token);
}

size_t Drafter::matchLength(size_t end) const {
  size_t length = 0;
  while (length < std::min(end, kLongMatch) &&
         text_[end - 1 - length] == text_[text_.size() - 1 - length])
    ++length;
  return length;
}

void Drafter::append(Token token) {
  const bool goesOn = length_ > 0 && text_[source_++] == token;
  length_ = goesOn ? std::min(length_ + 1, kLongMatch) : 0;
  text_.push_back(token);

  uint64_t hash = 0;
  for (size_t gram = 1; gram <= std::min(kLongGram, text_.size()); ++gram) {
    hash = (hash + text_[text_.size() - gram] + 1) * 0x9E3779B97F4A7C15;
    if (gram != kShortGram && gram != kLongGram)
      continue;
    uint32_t &end = ends_[(hash >> 32) & (ends_.size() - 1)];
    const size_t length = end < text_.size() ? matchLength(end) : 0;
    if (length >= gram && length > length_) {
      source_ = end;
      length_ = length;
    }
    end = text_.size();
  }
}

std::span<const Token> Drafter::propose(size_t rows, size_t replies) {
  // A row pays if it is likelier to be used than its share of the time that a token takes. In a
  // batch, the rest of a step's time is spread over all replies.
  const float inRows = kRowShare * static_cast<float>(replies);
  const float worthwhile = inRows / (inRows + (1 - kRowShare));
  proposal_[0] = text_.back();
  size_t count = 1;
  for (float chance = 1; length_ > 0 && count < std::min(rows, kMostRows); ++count) {
    chance *= hitRates_[std::min(length_ + count - 1, kLongMatch)];
    if (chance < worthwhile)
      break;
    // A source that runs into the text's end goes round again.
    proposal_[count] = text_[source_ + (count - 1) % (text_.size() - source_)];
  }
  return std::span(proposal_).first(count);
}

} // namespace rlx
