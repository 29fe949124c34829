#pragma once

#include "rlx/Session.h"
#include "runtime/generation/Thinking.h"
#include "runtime/text/TextStream.h"

#include <optional>
#include <set>

namespace rlx {

/// Takes generated tokens one by one, streams their text, and decides when the reply is over.
/// It does not know how they were chosen. Its arguments must outlive it.
class Reply {
public:
  /// Without a `stream` there is no text. `room` is how many tokens the context has left.
  Reply(std::optional<TextStream> stream, std::optional<ThinkingFilter> thinking,
        const std::set<Token> &stopTokens, size_t room, const TextCallback &onText,
        const GenerateOptions &options);

  /// How many more tokens it may take; 0 once it is over.
  size_t room() const { return reason_ ? 0 : limit_ - result_.tokens.size(); }
  void add(Token token);
  /// Gives the callback a chance to cancel while there is no token yet. False if it did.
  bool poll();
  /// Streams what was held back.
  Generation finish() &&;

private:
  void emit(std::string_view piece);
  void emitThinking(std::string_view piece);

  std::optional<TextStream> stream_;
  std::optional<ThinkingFilter> thinking_;
  StopFilter stopStrings_;
  const std::set<Token> *stopTokens_;
  const TextCallback &onText_;
  const TextCallback &onThinking_;
  size_t limit_;
  std::optional<FinishReason> reason_;
  Generation result_;
};

} // namespace rlx
