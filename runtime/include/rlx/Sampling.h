#pragma once

#include "rlx/Plan.h"

#include <cstdint>
#include <map>
#include <optional>

namespace rlx {

/// How the next token is chosen. The stages apply in the order of the fields, which is that of
/// transformers, and each default leaves its stage out.
struct SamplingOptions {
  /// Added to these tokens' logits. Minus infinity bans a token.
  std::map<Token, float> logitBias;
  /// Divides the positive logits, and multiplies the negative ones, of tokens that are in the
  /// prompt or were generated.
  float repetitionPenalty = 1;
  /// Taken from the logit of each token that was generated.
  float presencePenalty = 0;
  /// The same, once for each time that it was generated.
  float frequencyPenalty = 0;
  /// Divides the logits. 0 is greedy: the best token, and among equals the lowest id.
  float temperature = 1;
  /// Keeps the k best tokens, and any that tie with the last. 0 keeps all.
  int topK = 0;
  /// Keeps the fewest best tokens whose probabilities reach this sum.
  float topP = 1;
  /// Keeps the tokens that are at least this fraction as likely as the best.
  float minP = 0;
  /// The same seed and logits give the same tokens on every platform. Random if absent.
  std::optional<uint64_t> seed;

  /// Throws an Error that names the first option out of its range.
  void validate() const;
};

} // namespace rlx
