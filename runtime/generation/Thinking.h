#pragma once

#include "runtime/text/TextStream.h"

#include <optional>

namespace rlx {

/// The tokens between which a model thinks.
struct ThinkingMarkers {
  Token open = 0;
  Token close = 0;
  /// Text that follows `open` and is no part of the thinking, such as a channel's name.
  std::string label;
};

/// Tells a reply's thinking from its answer, token by token. The line ends that a template puts
/// around the thinking belong to neither. A result lives until the next call.
class ThinkingFilter {
public:
  /// The reply starts with thinking if `prompt` ends by opening it.
  ThinkingFilter(const ThinkingMarkers &markers, const Tokenizer &tokenizer,
                 std::span<const Token> prompt);

  bool isOpen() const { return stage_ != Stage::Answer && stage_ != Stage::Closed; }
  /// What the token adds to the thinking, or nothing if it belongs to the answer.
  std::optional<std::string_view> push(Token token);
  /// The last of a thinking that ends here.
  std::string_view finish();
  /// A piece of the answer, less the line ends that follow the thinking.
  std::string_view answer(std::string_view piece);

private:
  enum class Stage { Answer, Label, Opened, Thinking, Closed };

  std::string_view release(std::string_view text);

  const ThinkingMarkers &markers_;
  TextStream stream_;
  Stage stage_ = Stage::Answer;
  std::string held_;
  std::string piece_;
};

} // namespace rlx
