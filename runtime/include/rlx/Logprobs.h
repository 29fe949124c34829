#pragma once

#include "rlx/Plan.h"

#include <string>
#include <vector>

namespace rlx {

struct Logprob {
  Token token = 0;
  /// The natural logarithm of its probability in the model's own distribution: before any bias,
  /// penalty, schema or temperature.
  float logprob = 0;
  /// What it adds to a text, which may be part of a character. Empty without a tokenizer.
  std::string bytes;
};

/// One place of a reply.
struct TokenLogprobs {
  Logprob chosen;
  /// The likeliest tokens, best first.
  std::vector<Logprob> top;
};

} // namespace rlx
