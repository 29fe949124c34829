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
  /// Ids from `tokenLimit` on are not chosen.
  Denoiser(const Model &model, std::span<const Token> prompt, const DiffusionOptions &options,
           const SamplingOptions &sampling, int tokenLimit);

  /// The length of the whole blocks that a sequence shares with the prompt.
  size_t shared(const Sequence &sequence) const;
  /// Goes back to the edge of a block, at `length` or before it.
  size_t rewind(Sequence &sequence, size_t length) const;
  /// `sequence` holds whole blocks of the prompt, fed in this length. It must outlive the steps.
  void start(Sequence &sequence);

  /// Whether whole blocks of the prompt are left to feed.
  bool inPrompt() const { return cached_ < wholePrompt(); }
  /// One of them, or as many as `rows` holds. Call tookPrompt() once the feed has run.
  Feed promptFeed(size_t rows);
  void tookPrompt() { cached_ = sequence_->size(); }

  /// A step of the open block. The context must have room for a token.
  Feed blockFeed();
  /// Takes the logits that it asked for, and returns the tokens that they made final.
  std::span<const Token> take(std::span<float> logits);

  BlockState block() const;

private:
  struct Candidate {
    size_t place;
    Prediction prediction;
  };

  size_t wholePrompt() const { return promptLength_ - promptLength_ % feeder_.blockLength(); }
  void openBlock();
  /// Gathers candidates for the masked places. True if it edited another.
  bool predict(std::span<float> logits);
  /// Returns how many places are still masked.
  size_t fill();

  DiffusionOptions options_;
  Token mask_;
  size_t width_;
  size_t context_;
  Sequence *sequence_ = nullptr;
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

  /// Where the step's feed starts, and from there, the places whose logits it asks for.
  size_t fedFrom_ = 0;
  std::vector<int32_t> asked_;
  std::vector<Candidate> candidates_;
};

} // namespace rlx
