#include "rlx/Chat.h"

#include "runtime/generation/CodecState.h"

namespace rlx {

Chat::Chat(Model model, std::vector<Message> history)
    : session_(std::move(model)), messages_(std::move(history)) {
  const TextCodec::State &codec = *session_.model().codec().state_;
  codec.requireTokenizer();
  codec.requireChatTemplate();
}

Generation Chat::send(std::string_view text, const TextCallback &onText,
                      const GenerateOptions &options) {
  std::vector<Message> next = messages_;
  next.push_back({"user", std::string(text)});
  const std::vector<Token> prompt =
      session_.model().codec().encodeChat(chatRequest(next), "the conversation");
  Generation reply = session_.run(prompt, onText, options, /*newText=*/true);
  next.push_back({"assistant", reply.text});
  messages_ = std::move(next);
  return reply;
}

} // namespace rlx
