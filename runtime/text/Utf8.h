#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace rlx {

struct Utf8Scan {
  enum class Status : uint8_t { Valid, Unfinished, Invalid };
  Status status;
  /// Of the character, or else of the bytes that one U+FFFD should replace. At least 1.
  size_t length;
};

/// Examines the start of any bytes but none.
Utf8Scan scanCharacter(std::string_view bytes);

/// The offset of the first byte that is not part of a character, or npos.
size_t findInvalidUtf8(std::string_view bytes);

// These take valid UTF-8 that is not empty.
inline std::string_view firstCharacter(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  return text.substr(0, 1 + (lead >= 0xC0) + (lead >= 0xE0) + (lead >= 0xF0));
}
std::string_view lastCharacter(std::string_view text);
int32_t codePoint(std::string_view character);

void appendCharacter(std::string &text, int32_t code);

} // namespace rlx
