#include "runtime/generation/Reply.h"

namespace rlx {

Reply::Reply(std::optional<TextStream> stream, std::optional<ThinkingFilter> thinking,
             const std::set<Token> &stopTokens, size_t room, const TextCallback &onText,
             const GenerateOptions &options)
    : stream_(std::move(stream)), thinking_(std::move(thinking)), stopStrings_(options.stopStrings),
      stopTokens_(options.ignoreStopTokens ? nullptr : &stopTokens), onText_(onText),
      onThinking_(options.onThinking), limit_(std::min(room, options.maxTokens.value_or(room))) {
  // Enough for all but very long replies, so that their steps allocate nothing.
  const size_t expected = std::min<size_t>(limit_, 32768);
  result_.tokens.reserve(expected);
  result_.text.reserve(8 * expected);
  result_.thinking.reserve(thinking_ ? 8 * expected : 0);
}

void Reply::add(Token token) {
  result_.tokens.push_back(token);
  if (stopTokens_ && stopTokens_->contains(token)) {
    reason_ = FinishReason::Stop;
  } else if (const auto thought = thinking_ ? thinking_->push(token) : std::nullopt) {
    emitThinking(*thought);
    emit("");
  } else {
    const std::string_view piece = stream_ ? stream_->push(token) : "";
    emit(stopStrings_.push(thinking_ ? thinking_->answer(piece) : piece));
  }
}

bool Reply::poll() {
  emit("");
  return !reason_;
}

void Reply::emit(std::string_view piece) {
  result_.text += piece;
  if (!onText_(piece))
    reason_ = FinishReason::Cancelled;
  else if (stopStrings_.stopped())
    reason_ = FinishReason::Stop;
}

void Reply::emitThinking(std::string_view piece) {
  result_.thinking += piece;
  if (!piece.empty() && !onThinking_(piece))
    reason_ = FinishReason::Cancelled;
}

Generation Reply::finish() && {
  if (thinking_ && reason_ != FinishReason::Cancelled)
    emitThinking(thinking_->finish());
  if (stream_ && reason_ != FinishReason::Cancelled && !stopStrings_.stopped()) {
    std::string rest(stopStrings_.push(stream_->finish()));
    rest += stopStrings_.finish();
    if (!rest.empty())
      emit(rest);
  }
  result_.finishReason = reason_.value_or(FinishReason::Length);
  return std::move(result_);
}

} // namespace rlx
