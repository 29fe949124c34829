#pragma once

#include "runtime/chat/jinja/Value.h"

namespace rlx::jinja {

/// Python's str() and repr().
Text toText(const Value &value);
Text toRepr(const Value &value);

/// Python's json.dumps, with the parameters that transformers gives its `tojson` filter.
Value toJson(const Value &value, const Arguments &arguments);

/// Python's `pattern % values` and `pattern.format(...)`.
Text formatPercent(const Text &pattern, const Value &values);
Value formatBraces(const Value &pattern, const Arguments &arguments);

} // namespace rlx::jinja
