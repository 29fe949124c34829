#pragma once

#include "rlx/Media.h"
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
  /// Only for a model that takes media and a template that does not: it then gets a message's parts
  /// as one string, with these markers for the media.
  std::map<MediaKind, std::string> inlineMarkers;
  /// Whether it takes a message's content as a list of parts too.
  bool takesParts = false;

  /// `request` is JSON as rlx/TextCodec.h describes it, and errors in it call it by `name`.
  /// Any number of threads may render at once.
  MarkedText render(std::string_view request, std::string_view name) const;
};

/// The request that holds these messages. Text that is not UTF-8 is an error.
std::string chatRequest(std::span<const Message> messages, bool addGenerationPrompt = true,
                        std::optional<bool> thinking = {});

/// A request as transformers' processors pass it on, and the kinds of its media in order.
struct MediaRequest {
  /// A part that stands for a medium keeps only its type: "image", "audio" or "video".
  /// Messages in OpenAI's shape get the shape that the template expects.
  MediaRequest(std::string_view request, std::string_view name, const ChatTemplate &chatTemplate,
               bool oneCallATurn);

  std::string json;
  std::vector<MediaKind> kinds;
  /// Whether it has tools, calls or their results.
  bool usesTools = false;
};

} // namespace rlx
