#pragma once

#include "rlx/Plan.h"

#include <algorithm>

namespace rlx {

/// Appends tokens in blocks, whose tokens see each other both ways. Blocks of 1 are causal.
class BlockFeeder {
public:
  BlockFeeder(Plan plan, size_t blockLength) : plan_(std::move(plan)), length_(blockLength) {
    spans_.reserve(2); // A finished block and the next.
  }

  size_t blockLength() const { return length_; }
  /// The most rows, up to `rows`, that are whole blocks, but at least one block.
  size_t wholeBlocks(size_t rows) const { return std::max<size_t>(rows / length_, 1) * length_; }

  /// The first token starts a block, and the last block may be short. Valid until the next call.
  Feed feedFor(Sequence &sequence, std::span<const Token> tokens) {
    spans_.clear();
    for (size_t first = 0; length_ > 1 && first < tokens.size(); first += length_)
      spans_.push_back({first, std::min(length_, tokens.size() - first)});
    return {.sequence = &sequence, .tokens = tokens, .spans = spans_};
  }

  /// Runs that feed.
  void append(Sequence &sequence, std::span<const Token> tokens, std::span<float> logits = {},
              Observer *observer = nullptr) {
    Feed feed = feedFor(sequence, tokens);
    feed.logits = logits;
    plan_.forward({&feed, 1}, observer);
  }

private:
  Plan plan_;
  size_t length_;
  std::vector<Span> spans_;
};

} // namespace rlx
