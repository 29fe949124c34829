#pragma once

#include "rlx/Plan.h"

#include <array>
#include <string>

namespace rlx {

/// How a model writes tool calls.
struct ToolFormat {
  enum class Style {
    Compact, ///< OPEN call:name{key:QUOTE text QUOTE} CLOSE
    Tagged,  ///< OPEN {"name": "name", "arguments": {...}} CLOSE
    Bare,    ///< {"name": "name", "parameters": {...}}, after OPEN or as the whole reply
  };
  struct Marker {
    /// Empty if the format has none.
    std::string text;
    /// Its control token, or -1 if the model spells it out.
    Token token = -1;
  };

  /// The bytes that stand for the markers' tokens among those of text, as no UTF-8 has them.
  static constexpr char kOpen = '\xF8';
  static constexpr char kClose = '\xF9';
  static constexpr char kQuote = '\xFA';

  Style style = Style::Bare;
  /// In the order of those bytes.
  std::array<Marker, 3> markers;

  const Marker &marker(char byte) const { return markers[byte - kOpen]; }
  /// The byte for a marker's token, or nothing for any other token.
  std::string_view byteOf(Token token) const {
    static constexpr char kBytes[] = {kOpen, kClose, kQuote};
    for (const char &byte : kBytes)
      if (marker(byte).token == token)
        return {&byte, 1};
    return {};
  }
};

} // namespace rlx
