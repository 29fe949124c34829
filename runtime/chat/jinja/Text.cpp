#include "runtime/chat/jinja/Text.h"

#include "runtime/support/Fail.h"
#include "runtime/text/Utf8.h"

#include <utf8proc.h>

namespace rlx::jinja {
namespace {

constexpr size_t kMaxTextBytes = 32'000'000;
constexpr size_t npos = std::string_view::npos;

void checkSize(size_t size) {
  if (size > kMaxTextBytes)
    fail("a text is longer than the limit of {}", formatBytes(kMaxTextBytes));
}

bool isContinuation(char byte) { return (byte & 0xC0) == 0x80; }

bool inCategories(int32_t code, utf8proc_category_t first, utf8proc_category_t last) {
  const utf8proc_category_t category = utf8proc_category(code);
  return first <= category && category <= last;
}

bool isLineBreak(int32_t code) {
  return (code >= '\n' && code <= '\r') || (code >= 0x1C && code <= 0x1E) || code == 0x85 ||
         code == 0x2028 || code == 0x2029;
}

/// The first white space from `side`, as a range of bytes. It starts at npos if there is none.
std::pair<size_t, size_t> findSpace(std::string_view text, Side side) {
  for (size_t seen = 0; seen < text.size();) {
    const Character next =
        side == Side::Left ? characterAt(text, seen) : characterBefore(text, text.size() - seen);
    if (isSpace(next.code))
      return {next.begin, next.end};
    seen += next.end - next.begin;
  }
  return {npos, npos};
}

} // namespace

bool Text::anyQuoted() const {
  Heap::spendOnBytes(size());
  return std::ranges::find(quoted_, true) != quoted_.end();
}

Text Text::sub(size_t from, size_t to) const {
  Text part;
  part.bytes_ = bytes_.sub(from, to);
  part.quoted_ = quoted_.sub(from, to);
  return part;
}

void Text::append(const Text &other) {
  checkSize(size() + other.size());
  bytes_.append(other.bytes_);
  quoted_.append(other.quoted_);
}

void Text::append(std::string_view bytes, bool quoted) {
  if (bytes.empty())
    return;
  checkSize(size() + bytes.size());
  std::ranges::copy(bytes, bytes_.extend(bytes.size()));
  std::fill_n(quoted_.extend(bytes.size()), bytes.size(), quoted);
}

MarkedText Text::marked() const {
  MarkedText result{std::string(view()), {}};
  for (size_t at = 0; at < size(); ++at) {
    if (!quoted_[at])
      continue;
    if (at == 0 || !quoted_[at - 1])
      result.quoted.push_back({at, at});
    ++result.quoted.back().end;
  }
  return result;
}

Character characterAt(std::string_view text, size_t begin) {
  Heap::spend(1);
  if (static_cast<uint8_t>(text[begin]) < 0x80)
    return {text[begin], begin, begin + 1};
  const Utf8Scan scan = scanCharacter(text.substr(begin));
  if (scan.status != Utf8Scan::Status::Valid)
    return {0xFFFD, begin, begin + 1};
  return {codePoint(text.substr(begin, scan.length)), begin, begin + scan.length};
}

Character characterBefore(std::string_view text, size_t end) {
  size_t begin = end - 1;
  while (begin > 0 && end - begin < 4 && isContinuation(text[begin]))
    --begin;
  const Character character = characterAt(text, begin);
  return character.end == end ? character : Character{0xFFFD, end - 1, end};
}

std::string encodeCharacter(int32_t code) {
  if (!utf8proc_codepoint_valid(code))
    fail("U+{:X} is not a character", static_cast<uint32_t>(code));
  std::string bytes;
  appendCharacter(bytes, code);
  return bytes;
}

size_t countCharacters(std::string_view text) {
  Heap::spendOnBytes(text.size());
  return text.size() - std::ranges::count_if(text, isContinuation);
}

size_t offsetOfCharacter(std::string_view text, size_t index) {
  size_t at = 0;
  while (at < text.size() && (isContinuation(text[at]) || index-- > 0))
    ++at;
  Heap::spendOnBytes(at);
  return at;
}

bool isSpace(int32_t code) {
  return code == '\t' || code == 0x1F || isLineBreak(code) ||
         utf8proc_category(code) == UTF8PROC_CATEGORY_ZS;
}
bool isDigit(int32_t code) { return utf8proc_category(code) == UTF8PROC_CATEGORY_ND; }
bool isLetter(int32_t code) {
  return inCategories(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LO);
}
bool isLower(int32_t code) { return utf8proc_category(code) == UTF8PROC_CATEGORY_LL; }
bool isUpper(int32_t code) { return utf8proc_category(code) == UTF8PROC_CATEGORY_LU; }
bool isPrintable(int32_t code) {
  return code == ' ' || inCategories(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_SO);
}

size_t find(std::string_view text, std::string_view part, size_t from) {
  if (from + part.size() > text.size())
    return npos;
  if (part.empty())
    return from;
  // Unlike string_view::find, memmem takes linear time on any input.
  const void *found = memmem(text.data() + from, text.size() - from, part.data(), part.size());
  const size_t at = found ? static_cast<const char *>(found) - text.data() : text.size();
  Heap::spendOnBytes(at - from + part.size());
  return found ? at : npos;
}

size_t findLast(std::string_view text, std::string_view part) {
  for (size_t end = text.size() + 1; end-- > part.size();) {
    Heap::spendOnBytes(part.size());
    if (text.substr(0, end).ends_with(part))
      return end - part.size();
  }
  return npos;
}

std::string_view strip(std::string_view text, Side side,
                       std::optional<std::string_view> characters) {
  const auto goes = [&](Character c) {
    return characters ? find(*characters, text.substr(c.begin, c.end - c.begin)) != npos
                      : isSpace(c.code);
  };
  while (side != Side::Right && !text.empty() && goes(characterAt(text, 0)))
    text.remove_prefix(characterAt(text, 0).end);
  while (side != Side::Left && !text.empty() && goes(characterBefore(text, text.size())))
    text = text.substr(0, characterBefore(text, text.size()).begin);
  return text;
}

Text strip(const Text &text, Side side, std::optional<std::string_view> characters) {
  const std::string_view kept = strip(text.view(), side, characters);
  const size_t begin = kept.data() - text.view().data();
  return text.sub(begin, begin + kept.size());
}

Slice<Text> split(Text text, std::optional<std::string_view> separator, int64_t limit, Side side) {
  if (separator && separator->empty())
    fail("cannot split at an empty separator");
  Slice<Text> parts;
  for (;; --limit) {
    std::pair<size_t, size_t> cut;
    if (separator) {
      cut.first =
          side == Side::Left ? find(text.view(), *separator) : findLast(text.view(), *separator);
      cut.second = cut.first + separator->size();
    } else {
      text = strip(text, side);
      cut = findSpace(text.view(), side);
    }
    if (limit == 0 || cut.first == npos)
      break;
    const Text left = text.sub(0, cut.first);
    const Text right = text.from(cut.second);
    parts.push(side == Side::Left ? left : right);
    text = side == Side::Left ? right : left;
    limit = std::max<int64_t>(limit, -1);
  }
  if (separator || !text.empty())
    parts.push(text);
  if (side == Side::Right)
    std::ranges::reverse(parts);
  return parts;
}

Slice<Text> splitLines(const Text &text, bool keepEnds) {
  Slice<Text> lines;
  size_t begin = 0;
  forEachCharacter(text.view(), [&](Character c) {
    if (c.begin < begin || !isLineBreak(c.code))
      return;
    const size_t end = c.end + text.view().substr(c.begin).starts_with("\r\n");
    lines.push(text.sub(begin, keepEnds ? end : c.begin));
    begin = end;
  });
  if (begin < text.size())
    lines.push(text.from(begin));
  return lines;
}

Text replace(const Text &text, std::string_view old, const Text &replacement, int64_t limit) {
  Text result;
  size_t done = 0;
  size_t at = find(text.view(), old);
  for (int64_t count = 0; at != npos && count != limit; ++count) {
    result.append(text.sub(done, at));
    result.append(replacement);
    done = at + old.size();
    if (!old.empty())
      at = find(text.view(), old, done);
    else // The empty string is found before each character, and at the end.
      at = done < text.size() ? characterAt(text.view(), done).end : npos;
  }
  result.append(text.from(done));
  return result;
}

Text repeat(const Text &text, int64_t times) {
  Text result;
  if (text.empty() || times <= 0)
    return result;
  checkSize(text.size() * std::min<size_t>(times, kMaxTextBytes + 1));
  const size_t size = text.size() * times;
  result = text;
  while (result.size() < size)
    result.append(result.sub(0, std::min(result.size(), size - result.size())));
  return result;
}

Text changeCase(const Text &text, Case wanted) {
  constexpr int32_t kSharpS = 0xDF; // Its upper case is two letters.
  Text result;
  bool raise = wanted != Case::Lower;
  forEachCharacter(text.view(), [&](Character c) {
    const bool quoted = text.isQuoted(c.begin);
    if (raise && c.code == kSharpS)
      result.append(wanted == Case::Upper || wanted == Case::TitleWords ? "SS" : "Ss", quoted);
    else
      result.append(encodeCharacter(raise ? utf8proc_toupper(c.code) : utf8proc_tolower(c.code)),
                    quoted);
    if (wanted == Case::Capitalized)
      raise = false;
    else if (wanted == Case::Title)
      raise = !isLower(c.code) && !isUpper(c.code);
    else if (wanted == Case::TitleWords)
      raise = isSpace(c.code) || std::u32string_view(U"-({[<").find(c.code) != npos;
  });
  return result;
}

} // namespace rlx::jinja
