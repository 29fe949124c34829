#include "runtime/text/Tables.h"

#include "runtime/text/Utf8.h"

#include <xxhash.h>

#include <array>

namespace rlx {

uint64_t spellingKey(std::string_view spelling) {
  return XXH3_64bits(spelling.data(), spelling.size());
}

std::string_view byteSpelling(uint8_t byte) {
  // Latin-1's visible characters stand for themselves, and the other bytes follow from U+0100.
  static const auto kAlphabet = [] {
    std::array<std::string, 256> alphabet;
    int32_t spare = 0x100;
    for (int32_t code = 0; code < 256; ++code) {
      const bool visible = (code > 0x20 && code < 0x7F) || (code > 0xA0 && code != 0xAD);
      appendCharacter(alphabet[code], visible ? code : spare++);
    }
    return alphabet;
  }();
  return kAlphabet[byte];
}

} // namespace rlx
