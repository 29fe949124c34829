#pragma once

#include "runtime/text/MarkedText.h"

#include <map>
#include <span>
#include <string>
#include <string_view>

namespace rlx {

struct Message;

/// A model's Jinja template, which renders as transformers' apply_chat_template does.
struct ChatTemplate {
  /// Empty if the model has none.
  std::string source;
  /// If not empty, it takes the place of `source` for a request with tools.
  std::string toolSource;
  /// Variables such as bos_token.
  std::map<std::string, std::string> specialTokens;

  /// `request` is JSON as rlx/TextCodec.h describes it, and errors in it call it by `name`.
  /// Any number of threads may render at once.
  MarkedText render(std::string_view request, std::string_view name) const;
};

/// The request that holds these messages. Text that is not UTF-8 is an error.
std::string chatRequest(std::span<const Message> messages, bool addGenerationPrompt = true);

} // namespace rlx
