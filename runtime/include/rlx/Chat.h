#pragma once

#include "rlx/Session.h"

#include <string>
#include <string_view>
#include <vector>

namespace rlx {

struct Message {
  /// "system", "user" or "assistant".
  std::string role;
  std::string content;
  /// They come before the content.
  std::vector<Medium> media;
  /// What led to a reply. The template decides whether the model sees it again.
  std::string thinking;
};

/// A conversation through the model's chat template. One thread at a time may use it.
class Chat {
public:
  /// `history` may hold a system message, or an earlier conversation to go on from. Throws if the
  /// model has no tokenizer or no chat template.
  explicit Chat(Model model, std::vector<Message> history = {});

  /// Adds a user's message and the model's reply, or as much of it as came before a cancel.
  /// If it throws, the conversation is as it was.
  Generation send(std::string_view text, const TextCallback &onText = {},
                  const GenerateOptions &options = {});

  /// The same for a message that starts with media.
  Generation send(std::vector<Medium> media, std::string_view text, const TextCallback &onText = {},
                  const GenerateOptions &options = {});

  /// Tells the template whether the model is to think before it answers. To turn that on throws if
  /// the template has no such switch.
  void setThinking(bool on);

  /// The conversation so far. It may be edited between sends.
  std::vector<Message> &messages() { return messages_; }
  const std::vector<Message> &messages() const { return messages_; }

private:
  Session session_;
  std::vector<Message> messages_;
  std::optional<bool> thinking_;
};

} // namespace rlx
