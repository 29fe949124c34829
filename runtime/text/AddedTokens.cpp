#include "runtime/text/AddedTokens.h"

#include "runtime/text/Pattern.h"
#include "runtime/text/Utf8.h"

#include <algorithm>

namespace rlx {
namespace {

bool matches(const Pattern &pattern, std::string_view character) {
  bool found = false;
  pattern.forEachMatch(character, [&](size_t, size_t) { found = true; });
  return found;
}

bool isSpace(std::string_view character) {
  static const Pattern kSpace(R"(\p{White_Space})", true);
  return matches(kSpace, character);
}

bool isWordCharacter(std::string_view character) {
  static const Pattern kWord(R"([\p{Alphabetic}\p{M}\p{Nd}\p{Pc}\p{Join_Control}])", true);
  return matches(kWord, character);
}

bool touchesWord(std::string_view before, std::string_view after) {
  return (!before.empty() && isWordCharacter(lastCharacter(before))) ||
         (!after.empty() && isWordCharacter(firstCharacter(after)));
}

std::string_view trimLeft(std::string_view text) {
  while (!text.empty() && isSpace(firstCharacter(text)))
    text.remove_prefix(firstCharacter(text).size());
  return text;
}

std::string_view trimRight(std::string_view text) {
  while (!text.empty() && isSpace(lastCharacter(text)))
    text.remove_suffix(lastCharacter(text).size());
  return text;
}

} // namespace

AddedTokens::AddedTokens(const stored::AddedSet &stored, const Vocabulary &vocabulary)
    : vocabulary_(vocabulary), patterns_(*stored.patterns()), ids_(view(stored.ids())),
      starts_(view(stored.starts())) {
  expectIntact(starts_.size() == 257 && std::ranges::is_sorted(starts_) &&
               starts_.back() == ids_.size());
}

AddedTokens::Match AddedTokens::longestAt(const Piece &piece, size_t begin) const {
  const std::string_view text = piece.text.substr(begin);
  const auto lead = static_cast<uint8_t>(text[0]);
  // The candidates are the patterns that share their first `length` bytes with the text. They are
  // sorted, so one that is no longer than that comes first.
  std::span<const Token> candidates = ids_.first(starts_[lead + 1]).subspan(starts_[lead]);
  const auto pattern = [&](const Token &entry) { return patterns_[&entry - ids_.data()]; };
  Match longest;
  for (size_t length = 1; !candidates.empty(); ++length) {
    const Token &shortest = candidates.front();
    if (pattern(shortest).size() == length &&
        !(vocabulary_.has(shortest, kControl) && piece.touchesQuoted(begin, begin + length)))
      longest = {shortest, begin + length};
    if (length == text.size())
      break;
    const auto nextByte = [&](const Token &entry) {
      const std::string_view bytes = pattern(entry);
      return length < bytes.size() ? static_cast<uint8_t>(bytes[length]) : -1;
    };
    const int wanted = static_cast<uint8_t>(text[length]);
    candidates = std::ranges::equal_range(candidates, wanted, {}, nextByte);
  }
  // Later steps rely on pieces of whole characters.
  expectIntact(longest.token == kNoToken ||
               findInvalidUtf8(text.substr(0, longest.end - begin)) == std::string_view::npos);
  return longest;
}

void AddedTokens::split(const Piece &piece, std::vector<Token> &out, const PieceSink &rest) const {
  const std::string_view text = piece.text;
  // After a token that strips to its right, this is ahead of `at`: as in `tokenizers`, the search
  // goes on in the stripped spaces.
  size_t done = 0;
  for (size_t at = 0; at < text.size();) {
    const auto lead = static_cast<uint8_t>(text[at]);
    const Match match = starts_[lead] == starts_[lead + 1] ? Match{} : longestAt(piece, at);
    if (match.token == kNoToken) {
      ++at;
      continue;
    }
    size_t begin = std::exchange(at, match.end);
    if (vocabulary_.has(match.token, kSingleWord) &&
        touchesWord(text.substr(0, begin), text.substr(at)))
      continue;
    if (done < begin && vocabulary_.has(match.token, kLeftStrip))
      begin = done + trimRight(text.substr(done, begin - done)).size();
    if (done < begin)
      rest(piece.slice(done, begin));
    out.push_back(match.token);
    done = vocabulary_.has(match.token, kRightStrip)
               ? text.size() - trimLeft(text.substr(std::max(at, done))).size()
               : at;
  }
  if (done < text.size())
    rest(piece.slice(done, text.size()));
}

} // namespace rlx
