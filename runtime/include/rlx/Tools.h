#pragma once

#include <string>
#include <string_view>

namespace rlx {

enum class ToolChoice {
  Auto,     ///< The model answers or calls.
  None,     ///< It answers.
  Required, ///< It calls, with arguments that are valid under the tool's parameters.
  Named,    ///< The same, once, for the tool `ToolOptions::name`.
};

struct ToolOptions {
  /// JSON text, the same as the "tools" of the request that the prompt was made from:
  ///
  ///     [{"type": "function", "function": {"name": ..., "parameters": {...}, "strict": true}}]
  ///
  /// Empty, or an empty list, offers none. The parameters of a strict tool are always enforced.
  std::string offered;
  ToolChoice choice = ToolChoice::Auto;
  std::string name;
  /// False ends the reply with its first call.
  bool parallel = true;
};

struct ToolCall {
  std::string name;
  /// A JSON object as text, or the start of one if the model broke off.
  std::string arguments;
};

/// What a token added to a call. The views live until the callback returns.
struct ToolCallPiece {
  /// Of the call in `Generation::toolCalls`.
  size_t index = 0;
  /// Whole in a call's first piece, and empty in the others.
  std::string_view name;
  std::string_view arguments;
};

} // namespace rlx
