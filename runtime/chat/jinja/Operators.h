#pragma once

#include "runtime/chat/jinja/Value.h"

namespace rlx::jinja {

/// A binary operator by its spelling: arithmetic, `~`, a comparison, "in" or "not in".
Value applyOperator(std::string_view name, const Value &left, const Value &right);

/// `value.name` prefers a method to an item, and `value[key]` an item to a method.
Value getAttribute(const Value &value, std::string_view name);
Value getItem(const Value &value, const Value &key);
/// `value[start:stop:step]`, where a bound that is left out is None.
Value getSlice(const Value &value, const Value &start, const Value &stop, const Value &step);

} // namespace rlx::jinja
