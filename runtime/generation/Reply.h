#pragma once

#include "rlx/Session.h"
#include "runtime/generation/Constraint.h"
#include "runtime/generation/Thinking.h"
#include "runtime/generation/ToolCalls.h"
#include "runtime/text/TextStream.h"

#include <optional>
#include <set>

namespace rlx {

/// Takes generated tokens one by one, streams their text, and decides when the reply is over.
/// It does not know how they were chosen. Its arguments must outlive it.
class Reply {
public:
  /// Throws for options that are bad, or that the model cannot honour. `prompt` is read only here,
  /// and must fit the context.
  Reply(const Model &model, const Prompt &prompt, const TextCallback &onText,
        const GenerateOptions &options)
      : Reply(model.codec(), model.plan().info().context, prompt, onText, options) {}
  Reply(const TextCodec &codec, size_t context, const Prompt &prompt, const TextCallback &onText,
        const GenerateOptions &options);

  /// How many more tokens it may take; 0 once it is over.
  size_t room() const { return reason_ ? 0 : limit_ - result_.tokens.size(); }
  /// Whether some tokens may not come next.
  bool isConstrained() const { return constraint_ != nullptr; }
  /// Sets the logits of those tokens to minus infinity. It needs the whole row, not a shortlist,
  /// and leaves at least one token.
  void constrain(std::span<float> logits);
  void add(Token token);
  /// Gives the callback a chance to cancel while there is no token yet. False if it did.
  bool poll();
  /// Streams what was held back.
  Generation finish() &&;

private:
  void takeForms(const TextCodec::State &codec, bool isChat);
  /// What a piece of the answer gives for the text. It streams the rest as calls.
  std::string_view withoutCalls(std::string_view piece);
  void emit(std::string_view piece);
  void emitThinking(std::string_view piece);
  void emitCalls();

  const TextSettings &settings_;
  const TextCallback &onText_;
  const GenerateOptions &options_;
  std::optional<TextStream> stream_;
  std::optional<ThinkingFilter> thinking_;
  std::optional<ToolCallParser> parser_;
  std::unique_ptr<Constraint> constraint_;
  StopFilter stopStrings_;
  size_t limit_;
  std::optional<FinishReason> reason_;
  Generation result_;
};

} // namespace rlx
