#include "runtime/text/Utf8.h"

#include <utf8proc.h>

#include <array>

namespace rlx {

Utf8Scan scanCharacter(std::string_view bytes) {
  using enum Utf8Scan::Status;
  const auto lead = static_cast<uint8_t>(bytes[0]);
  if (lead < 0x80)
    return {Valid, 1};
  if (lead < 0xC2 || lead > 0xF4)
    return {Invalid, 1};
  const size_t length = 2 + (lead >= 0xE0) + (lead >= 0xF0);
  // The second byte's range rules out overlong forms, surrogates and codes past U+10FFFF.
  uint8_t low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  uint8_t high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  for (size_t i = 1; i < length; ++i) {
    if (i == bytes.size())
      return {Unfinished, i};
    const auto byte = static_cast<uint8_t>(bytes[i]);
    if (byte < low || byte > high)
      return {Invalid, i};
    low = 0x80;
    high = 0xBF;
  }
  return {Valid, length};
}

size_t findInvalidUtf8(std::string_view bytes) {
  for (size_t at = 0; at < bytes.size();) {
    const Utf8Scan scan = scanCharacter(bytes.substr(at));
    if (scan.status != Utf8Scan::Status::Valid)
      return at;
    at += scan.length;
  }
  return std::string_view::npos;
}

std::string_view lastCharacter(std::string_view text) {
  size_t at = text.size() - 1;
  while (at > 0 && (static_cast<uint8_t>(text[at]) & 0xC0) == 0x80)
    --at;
  return text.substr(at);
}

int32_t codePoint(std::string_view character) {
  int32_t code = 0;
  utf8proc_iterate(reinterpret_cast<const uint8_t *>(character.data()), character.size(), &code);
  return code;
}

void appendCharacter(std::string &text, int32_t code) {
  std::array<uint8_t, 4> bytes{};
  text.append(bytes.begin(), bytes.begin() + utf8proc_encode_char(code, bytes.data()));
}

} // namespace rlx
