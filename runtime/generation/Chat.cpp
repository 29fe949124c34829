#include "rlx/Chat.h"

#include "runtime/generation/CodecState.h"
#include "runtime/support/Fail.h"

namespace rlx {

Chat::Chat(Model model, std::vector<Message> history)
    : session_(std::move(model)), messages_(std::move(history)) {
  const TextCodec::State &codec = *session_.model().codec().state_;
  codec.requireTokenizer();
  codec.requireChatTemplate();
}

Generation Chat::send(std::string_view text, const TextCallback &onText,
                      const GenerateOptions &options) {
  return send(std::vector<Medium>(), text, onText, options);
}

Generation Chat::send(std::vector<Medium> media, std::string_view text, const TextCallback &onText,
                      const GenerateOptions &options) {
  if (!options.tools.offered.empty())
    fail("a Chat takes no tools. Give them to Model::chatPrompt, and its prompt to a Session.");
  std::vector<Message> next = messages_;
  next.push_back({"user", std::string(text), std::move(media)});
  std::vector<Medium> all;
  for (const Message &message : next)
    all.insert(all.end(), message.media.begin(), message.media.end());
  const Prompt prompt =
      session_.model().chatPrompt(chatRequest(next, /*addGenerationPrompt=*/true, thinking_),
                                  std::move(all), "the conversation");
  Generation reply = session_.generate(prompt, onText, options);
  next.push_back({.role = "assistant", .content = reply.text, .thinking = reply.thinking});
  messages_ = std::move(next);
  return reply;
}

void Chat::setThinking(bool on) {
  const TextCodec &codec = session_.model().codec();
  if (on && !codec.hasThinkingSwitch())
    fail("the chat template of {} has no switch for thinking (enable_thinking), so the model "
         "thinks either always or never",
         codec.state_->name);
  thinking_ = on;
}

} // namespace rlx
