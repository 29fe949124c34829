#include "runtime/generation/Reply.h"

#include "runtime/generation/CodecState.h"
#include "runtime/support/Fail.h"

namespace rlx {

Reply::Reply(const TextCodec &codec, size_t context, const Prompt &prompt,
             const TextCallback &onText, const GenerateOptions &options)
    : settings_(codec.state_->settings), onText_(onText), options_(options),
      stopStrings_(options.stopStrings),
      limit_(std::min(context - prompt.tokens.size(), options.maxTokens.value_or(context))) {
  const TextCodec::State &state = *codec.state_;
  if (state.tokenizer || !options.stopStrings.empty()) {
    stream_.emplace(state.requireTokenizer(), DecodeOptions{.continuation = !prompt.isChat});
    if (prompt.isChat && settings_.thinking)
      thinking_.emplace(*settings_.thinking, *state.tokenizer, prompt.tokens);
  }
  takeForms(state, prompt.isChat);
  // Enough for all but very long replies, so that their steps allocate nothing.
  const size_t expected = std::min<size_t>(limit_, 32768);
  result_.tokens.reserve(expected);
  result_.text.reserve(8 * expected);
  result_.thinking.reserve(thinking_ ? 8 * expected : 0);
}

void Reply::takeForms(const TextCodec::State &codec, bool isChat) {
  const ToolOptions &offer = options_.tools;
  std::vector<Tool> tools = readTools(offer);
  if (!tools.empty() && !isChat)
    fail("tools need a chat's prompt, from Model::chatPrompt");
  if (!tools.empty())
    codec.requireToolFormat();
  if (std::optional<schema::Grammar> grammar = answerGrammar(options_, tools, settings_)) {
    constexpr const char *kWhat = "a JSON schema, a strict tool or a choice of tool";
    if (settings_.maskToken)
      fail("{} cannot be enforced on {}, as a diffusion model writes its tokens out of order",
           kWhat, codec.name);
    const Token tokenCount = codec.requireTokenizer().size();
    const std::set<Token> &stops = settings_.stopTokens;
    if (options_.ignoreStopTokens || stops.empty() || *stops.begin() >= tokenCount)
      fail("{} needs a stop token to end the reply, but {} has none or it is ignored", kWhat,
           codec.name);
    constraint_ = std::make_unique<Constraint>(std::move(*grammar), codec.tokenIndex(), settings_,
                                               thinking_ ? &*thinking_ : nullptr);
  }
  if (!tools.empty() && offer.choice != ToolChoice::None)
    parser_.emplace(*settings_.tools, std::move(tools),
                    offer.parallel && offer.choice != ToolChoice::Named);
}

void Reply::constrain(std::span<float> logits) {
  if (constraint_)
    constraint_->apply(logits);
}

void Reply::add(Token token) {
  result_.tokens.push_back(token);
  if (!options_.ignoreStopTokens && settings_.stopTokens.contains(token)) {
    reason_ = FinishReason::Stop;
    return;
  }
  if (constraint_)
    constraint_->add(token);
  if (const auto thought = thinking_ ? thinking_->push(token) : std::nullopt) {
    emitThinking(*thought);
    emit("");
    return;
  }
  std::string_view piece = parser_ ? settings_.tools->byteOf(token) : "";
  if (piece.empty() && stream_)
    piece = stream_->push(token);
  emit(stopStrings_.push(withoutCalls(thinking_ ? thinking_->answer(piece) : piece)));
  if (!reason_ && parser_ && parser_->isFull())
    reason_ = FinishReason::Stop;
}

bool Reply::poll() {
  emit("");
  return !reason_;
}

std::string_view Reply::withoutCalls(std::string_view piece) {
  if (!parser_)
    return piece;
  piece = parser_->push(piece);
  emitCalls();
  return piece;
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
  if (!piece.empty() && !options_.onThinking(piece))
    reason_ = FinishReason::Cancelled;
}

void Reply::emitCalls() {
  std::vector<ToolCall> &sent = result_.toolCalls;
  for (size_t index = sent.empty() ? 0 : sent.size() - 1; index < parser_->calls.size(); ++index) {
    const ToolCall &call = parser_->calls[index];
    ToolCallPiece piece{.index = index};
    if (index == sent.size())
      piece.name = sent.emplace_back(ToolCall{call.name}).name;
    piece.arguments = std::string_view(call.arguments).substr(sent[index].arguments.size());
    sent[index].arguments += piece.arguments;
    if (options_.onToolCall && !(piece.name.empty() && piece.arguments.empty()))
      options_.onToolCall(piece);
  }
}

Generation Reply::finish() && {
  if (thinking_ && reason_ != FinishReason::Cancelled)
    emitThinking(thinking_->finish());
  if (stream_ && reason_ != FinishReason::Cancelled && !stopStrings_.stopped()) {
    std::string rest(stopStrings_.push(withoutCalls(stream_->finish())));
    if (parser_) {
      rest += stopStrings_.push(parser_->finish());
      emitCalls();
    }
    rest += stopStrings_.finish();
    if (!rest.empty())
      emit(rest);
  }
  if (reason_ == FinishReason::Stop && !result_.toolCalls.empty())
    reason_ = FinishReason::ToolCalls;
  result_.finishReason = reason_.value_or(FinishReason::Length);
  return std::move(result_);
}

} // namespace rlx
