#pragma once

#include "runtime/schema/Grammar.h"

namespace rlx::schema {

/// How values are written.
struct Notation {
  /// Empty for JSON. Otherwise strings lie between two of these, without escapes; keys are bare and
  /// in alphabetical order; and there is no whitespace.
  std::string quote;
  /// Whether the outermost value must be an object, whatever else the schema allows.
  bool onlyObjects = false;
};

/// A rule for the values that are valid under a JSON schema, given as text. One that is malformed
/// or cannot be enforced throws, and is called by `name`.
Node compileSchema(Grammar &grammar, std::string_view text, std::string_view name,
                   const Notation &notation = {});

} // namespace rlx::schema
