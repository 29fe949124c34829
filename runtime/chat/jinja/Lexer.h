#pragma once

#include "runtime/chat/jinja/Value.h"

namespace rlx::jinja {

struct Lexeme {
  enum class Kind {
    Data, ///< The text between tags, with white space already trimmed.
    Name,
    Literal,
    Symbol, ///< An operator, a bracket, or one of "{{", "}}", "{%" and "%}".
    End,
  };
  Kind kind;
  int line;
  /// The spelling of a name or a symbol.
  std::string_view spelling;
  /// The value of data or a literal.
  Value value;
};

/// Cuts a template up as Jinja does with trim_blocks and lstrip_blocks. The last lexeme is End.
/// It keeps `line` up to date, so that the caller can say where it failed.
Slice<Lexeme> lex(std::string_view source, int &line);

} // namespace rlx::jinja
