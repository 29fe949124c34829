#pragma once

#include "runtime/chat/jinja/Lexer.h"

namespace rlx::jinja {

struct Statement;
using Body = Slice<const Statement *>;

struct Expression {
  /// Each comment gives the operands, and what `name` is.
  enum class Kind {
    Literal,     ///< None.
    Variable,    ///< None.
    List,        ///< The items.
    Tuple,       ///< The items.
    Dict,        ///< Keys and values in turn.
    Attribute,   ///< The object.
    Item,        ///< The object and the key.
    Slice,       ///< The object, start, stop and step.
    Call,        ///< The function, then arguments.
    Filter,      ///< The value, then arguments.
    Test,        ///< The value, then arguments.
    Named,       ///< One: an argument `name=value`, or a link `name value` in a comparison.
    Spread,      ///< One: an argument after `name`, which is "*" or "**".
    Not,         ///< One.
    Sign,        ///< One, after `name`.
    And,         ///< Two.
    Or,          ///< Two.
    Binary,      ///< Two, around `name`.
    Comparison,  ///< The first value, then Named links, as in `a < b <= c`.
    Conditional, ///< The condition, the value if true and the value if false.
    Capture,     ///< None. Its value is the text that `body` renders.
    Macro,       ///< Named parameters, whose operand is the default. See `body`.
  };

  Kind kind;
  std::string_view name;
  Slice<const Expression *> operands;
  /// The value of a Literal, and otherwise `name` as a string.
  Value literal;
  Body body;
};

/// Macros, call blocks, filter blocks and block assignments are Output or Set of an expression.
struct Statement {
  enum class Kind { Output, Set, If, For, Scope, Break, Continue };

  Kind kind;
  int line;
  /// What Set and For assign to: a Variable, an Attribute of a namespace, or a Tuple of targets.
  const Expression *target = nullptr;
  /// What is output, assigned or looped over.
  const Expression *value = nullptr;
  /// The condition of an If, or the filter of a For.
  const Expression *condition = nullptr;
  Body body;
  /// The `else` part. An `elif` is a single If in it.
  Body otherwise;
  bool recursive = false;
};

/// It keeps `line` up to date, so that the caller can say where it failed.
Body parse(Slice<Lexeme> lexemes, int &line);

} // namespace rlx::jinja
