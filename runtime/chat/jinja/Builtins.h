#pragma once

#include "runtime/chat/jinja/Value.h"

namespace rlx::jinja {

/// A method of a string, a list or a dict, or null.
Builtin findMethod(const Value &self, std::string_view name);
/// These fail for a name that they do not know.
Value applyFilter(std::string_view name, const Value &value, const Arguments &arguments);
bool applyTest(std::string_view name, const Value &value, const Arguments &arguments);
/// The functions that every template can call.
Dict makeGlobals();

/// Python's `separator.join(strings)`.
Text join(Slice<Value> strings, const Text &separator);

} // namespace rlx::jinja
