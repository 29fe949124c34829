#pragma once

// Views of the stored tables. Opening a blob checks that each table lies inside it, but not what
// the tables hold, so every offset and id that comes out of one is checked when it is used.

#include "runtime/text/Tables.h"
#include "runtime/text/Tokenizer_generated.h"

#include <span>

namespace rlx {

/// Throws for a damaged tokenizer.
[[noreturn]] void failDamaged();

inline void expectIntact(bool condition) {
  if (!condition)
    failDamaged();
}

template <class T> std::span<const T> view(const flatbuffers::Vector<T> *vector) {
  expectIntact(reinterpret_cast<uintptr_t>(vector->Data()) % alignof(T) == 0);
  return {vector->data(), vector->size()};
}

class StringTable {
public:
  explicit StringTable(const stored::Strings &strings)
      : offsets_(view(strings.offsets())), bytes_(view(strings.bytes())) {}

  std::string_view operator[](size_t index) const {
    expectIntact(index + 1 < offsets_.size());
    const size_t begin = offsets_[index];
    const size_t end = offsets_[index + 1];
    expectIntact(begin <= end && end <= bytes_.size());
    return {reinterpret_cast<const char *>(bytes_.data()) + begin, end - begin};
  }

private:
  std::span<const uint32_t> offsets_;
  std::span<const uint8_t> bytes_;
};

class Vocabulary {
public:
  explicit Vocabulary(const stored::Vocabulary &stored);

  int size() const { return static_cast<int>(flags_.size()); }
  bool contains(Token token) const { return token >= 0 && token < size(); }
  Token checked(Token token) const {
    expectIntact(contains(token));
    return token;
  }
  bool has(Token token, TokenFlag flag) const { return (flags_[checked(token)] & flag) != 0; }
  std::string_view spelling(Token token) const { return spellings_[checked(token)]; }
  std::string_view decoded(Token token) const { return decoded_[checked(token)]; }
  /// kNoToken if there is none.
  Token find(std::string_view spelling) const;

private:
  std::span<const uint8_t> flags_;
  StringTable spellings_;
  StringTable decoded_;
  std::span<const Token> slots_;
};

} // namespace rlx
