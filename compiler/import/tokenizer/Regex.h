#pragma once

#include "runtime/text/TextStep.h"

#include <string>
#include <string_view>

namespace rlxc {

/// Restates a tokenizer's regular expression, which is written for Oniguruma, for PCRE2. Syntax
/// that means something else there and has no translation here is an error.
std::string translateRegex(std::string_view pattern);

/// A step whose pattern is spelled as tokenizer.json spells them.
inline rlx::TextStep regexStep(rlx::TextStep::Kind kind, std::string_view pattern) {
  return {.kind = kind, .pattern = translateRegex(pattern), .regex = true};
}

/// GPT-2's words, which the ByteLevel pre-tokenizer has built in.
inline constexpr std::string_view kByteLevelWords =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

} // namespace rlxc
