#pragma once

#include "rlx/Sampling.h"

#include <span>
#include <vector>

namespace rlx {

/// The stages that change single tokens' logits: the bias, then the penalties.
class Penalties {
public:
  Penalties(const SamplingOptions &options, int tokenLimit, std::span<const Token> prompt);

  void apply(std::span<float> logits) const;
  void countGenerated(Token token);
  std::span<const Token> tokens() const { return tokens_; }
  bool mayRaise() const { return mayRaise_; }

private:
  struct Entry {
    float bias = 0;
    int generated = 0;
    bool inPrompt = false;
  };

  Entry &entryOf(Token token);

  float repetition_;
  float presence_;
  float frequency_;
  bool penalizes_;
  bool mayRaise_;
  /// Side by side.
  std::vector<Token> tokens_;
  std::vector<Entry> entries_;
  /// By id, one more than its index in those, or 0.
  std::vector<uint32_t> places_;
};

} // namespace rlx
