#pragma once

#include "rlx/Diffusion.h"
#include "rlx/Model.h"
#include "runtime/generation/BlockFeeder.h"
#include "runtime/sampling/Sampler.h"

namespace rlx {

/// The options' mask token, or else the model's. Fails unless it is in the vocabulary.
Token maskTokenFor(const Model &model, const DiffusionOptions &options);

/// Fails for the stages that need tokens to come in order.
void checkSamplingForDiffusion(const SamplingOptions &options);

/// Continues a prompt by block diffusion. Only the constructor allocates.
///
/// No block sees a later one, so the keys and values of a whole block depend only on the tokens up
/// to its end, and the cache is exact. A block changes in the step that finishes it, so it is fed
/// once more, in front of the next block's first step.
class Denoiser {
public:
  /// Keeps the whole blocks that `sequence` shares with the prompt, so it must have been fed in
  /// blocks of this length. It must outlive the denoiser. Ids from `tokenLimit` on are not chosen.
  Denoiser(const Model &model, Sequence &sequence, std::span<const Token> prompt,
           const DiffusionOptions &options, const SamplingOptions &sampling, int tokenLimit);

  /// Feeds more of the prompt's whole blocks: one, or as many as `rows` holds. False if none is
  /// left.
  bool prefill(size_t rows);

  /// Returns the tokens that this step made final. The context must have room for one.
  std::span<const Token> step();

  BlockState block() const;

private:
  struct Candidate {
    size_t place;
    Prediction prediction;
  };

  /// Goes back to the edge of a block, at `length` or before it.
  size_t rewind(size_t length);
  void openBlock();
  /// Runs the model, and gathers candidates for the masked places. True if it edited another.
  bool predict();
  /// Returns how many places are still masked.
  size_t fill();

  DiffusionOptions options_;
  Token mask_;
  size_t width_;
  size_t context_;
  Sequence &sequence_;
  BlockFeeder feeder_;
  Sampler sampler_;

  /// The prompt, and the reply to the end of the open block.
  std::vector<Token> tokens_;
  size_t promptLength_;
  /// How many of them are final, and how many the cache holds as they now are.
  size_t settled_;
  size_t cached_ = 0;
  /// The open block's position, its steps so far, and those of them that found no mask.
  size_t begin_ = 0;
  int steps_ = 0;
  int postSteps_ = 0;

  std::vector<int32_t> asked_;
  std::vector<Candidate> candidates_;
  std::unique_ptr<float[]> logits_;
};

} // namespace rlx
