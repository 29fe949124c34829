#pragma once

#include "rlx/Session.h"
#include "runtime/generation/PromptFeeder.h"
#include "runtime/generation/Reply.h"

#include <chrono>

namespace rlx {

/// Writes one reply, a step at a time: next() says what to feed, the caller runs the plan, alone or
/// in a batch, and take() gets the logits.
class Generator {
public:
  struct Wanted {
    /// Lacks only its logits, which must have so many rows.
    Feed feed;
    size_t logitRows = 0;
  };

  /// Fails if the model cannot take the prompt or the options. The arguments must outlive it.
  static std::unique_ptr<Generator> create(const Model &model, const Prompt &prompt,
                                           const TextCallback &onText,
                                           const GenerateOptions &options);
  virtual ~Generator() = default;

  /// How much of `computed` serves this prompt, if its sliding windows reach back so far.
  virtual size_t shared(const detail::Computed &computed) const = 0;
  /// Cuts it back to the part that does serve, and labels it as this prompt's.
  virtual void trim(detail::Computed &computed) const = 0;
  /// Trims it and goes on from there. It must outlive the steps.
  void start(detail::Computed &computed);

  /// Whether the next step feeds the prompt.
  virtual bool inPrompt() const = 0;
  bool done() const { return cancelled_ || (!inPrompt() && reply_.room() == 0); }
  size_t cachedTokens() const { return cached_; }
  size_t generatedTokens() const { return generated_; }
  virtual size_t mostLogitRows() const = 0;

  /// A chunk of the prompt has at most `promptRows`, or else one picture or block. Towers run
  /// here. `replies` is how many share the step. The result is valid until take().
  virtual Wanted next(size_t promptRows, size_t replies) = 0;
  /// Overwrites the logits.
  void take(std::span<float> logits);
  /// Gives the text's callback a chance to cancel.
  void poll() { cancelled_ = !reply_.poll(); }

  Generation finish();

protected:
  Generator(const Model &model, const Prompt &prompt, const TextCallback &onText,
            const GenerateOptions &options);

  virtual void attach(Sequence &sequence) = 0;
  /// After a step that fed the prompt, and after any other.
  virtual void tookPrompt(std::span<float> logits) = 0;
  virtual void tookReply(std::span<float> logits) = 0;
  virtual void addFigures(Generation &result) = 0;
  void add(Token token);

  const GenerateOptions &options_;
  const SamplingOptions &sampling_;
  /// Null if the model has none.
  const Tokenizer *tokenizer_;
  /// Ids from here on have no text, and are not chosen.
  int tokenLimit_;
  PromptFeeder feeder_;
  Reply reply_;

private:
  using Clock = std::chrono::steady_clock;

  bool cancelled_ = false;
  size_t cached_ = 0;
  size_t generated_ = 0;
  /// When it started, when its last chunk of the prompt ended, and when its last step did.
  Clock::time_point started_;
  Clock::time_point prefilled_;
  Clock::time_point stepped_;
};

} // namespace rlx
