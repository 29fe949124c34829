#pragma once

#include "runtime/chat/jinja/Heap.h"
#include "runtime/text/MarkedText.h"

#include <optional>
#include <string>
#include <string_view>

namespace rlx::jinja {

/// A UTF-8 string that knows of each byte whether it is quoted, that is, came from the request.
/// Sizes and offsets are in bytes.
class Text {
public:
  Text() = default;
  explicit Text(std::string_view bytes, bool quoted = false) { append(bytes, quoted); }

  std::string_view view() const { return {bytes_.begin(), bytes_.size()}; }
  size_t size() const { return bytes_.size(); }
  bool empty() const { return bytes_.empty(); }
  bool isQuoted(size_t offset) const { return quoted_[offset]; }
  bool anyQuoted() const;

  Text sub(size_t from, size_t to) const;
  Text from(size_t offset) const { return sub(offset, size()); }
  void append(const Text &other);
  void append(std::string_view bytes, bool quoted = false);

  MarkedText marked() const;

private:
  Slice<char> bytes_;
  Slice<bool> quoted_;
};

// Python's string operations. All of them keep each byte's mark.

struct Character {
  int32_t code;
  size_t begin;
  size_t end;
};

/// The character that starts at, or ends at, an offset. A stray byte reads as U+FFFD.
Character characterAt(std::string_view text, size_t begin);
Character characterBefore(std::string_view text, size_t end);

template <class Visit> void forEachCharacter(std::string_view text, Visit visit) {
  for (size_t at = 0; at < text.size();) {
    const Character character = characterAt(text, at);
    visit(character);
    at = character.end;
  }
}

std::string encodeCharacter(int32_t code);
size_t countCharacters(std::string_view text);
/// Where character `index` starts, or the size if there are fewer.
size_t offsetOfCharacter(std::string_view text, size_t index);

bool isSpace(int32_t code);
bool isDigit(int32_t code);
bool isLetter(int32_t code);
bool isLower(int32_t code);
bool isUpper(int32_t code);
bool isPrintable(int32_t code);

/// Offsets of the first or last `part`, or npos.
size_t find(std::string_view text, std::string_view part, size_t from = 0);
size_t findLast(std::string_view text, std::string_view part);

enum class Side { Left, Right, Both };
/// Without `characters` it strips white space.
std::string_view strip(std::string_view text, Side side = Side::Both,
                       std::optional<std::string_view> characters = {});
Text strip(const Text &text, Side side = Side::Both,
           std::optional<std::string_view> characters = {});

/// Cuts at most `limit` times, starting from `side`; a negative limit is none. Without a
/// separator it cuts at runs of white space.
Slice<Text> split(Text text, std::optional<std::string_view> separator, int64_t limit, Side side);
Slice<Text> splitLines(const Text &text, bool keepEnds);
Text replace(const Text &text, std::string_view old, const Text &replacement, int64_t limit);
Text repeat(const Text &text, int64_t times);

enum class Case {
  Lower,
  Upper,
  Capitalized,
  Title,      ///< str.title: a word starts after anything that has no case.
  TitleWords, ///< The title filter: a word starts after white space, a hyphen or a bracket.
};
Text changeCase(const Text &text, Case wanted);

} // namespace rlx::jinja
