#pragma once

#include <string>
#include <string_view>

namespace rlxc {

/// Restates a tokenizer's regular expression, which is written for Oniguruma, for PCRE2. Syntax
/// that means something else there and has no translation here is an error.
std::string translateRegex(std::string_view pattern);

} // namespace rlxc
