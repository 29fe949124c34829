#pragma once

#include "rlx/Sampling.h"

#include <memory>
#include <span>

namespace rlx {

struct Prediction {
  Token token = 0;
  /// Its probability among the tokens that the stages keep. A greedy choice takes it at a
  /// temperature of 1.
  float confidence = 0;
};

/// Chooses the tokens of one reply. Only the constructor allocates.
class Sampler {
public:
  /// Only ids below `tokenLimit` are chosen: pass the lesser of the tokenizer's size and the
  /// number of logits. `prompt` feeds the repetition penalty. Bad options throw.
  Sampler(const SamplingOptions &options, int tokenLimit, std::span<const Token> prompt = {});
  Sampler(Sampler &&other) noexcept;
  Sampler &operator=(Sampler &&other) noexcept;
  ~Sampler();

  /// Chooses the next token and counts it as generated. It OVERWRITES `logits`, of which there
  /// must be at least `tokenLimit`. NaN, plus infinity, or no token left to choose is an error.
  Token sample(std::span<float> logits);

  /// The same for a diffusion model, whose tokens do not count as generated. `mask` is never
  /// chosen, but keeps its share of the probability unless a stage drops tokens.
  Prediction predict(std::span<float> logits, Token mask);

  /// The logits that decide the next choice, and those of the tokens drafted after it. It is valid
  /// until the next sample().
  Shortlist shortlist() const;

private:
  struct State;
  std::unique_ptr<State> state_;
};

} // namespace rlx
