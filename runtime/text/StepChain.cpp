#include "runtime/text/StepChain.h"

#include "runtime/text/Utf8.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>

namespace rlx {
namespace {

using Kind = TextStep::Kind;

/// A copy of a piece with edits, which are made from left to right.
class Rewrite {
public:
  explicit Rewrite(const Piece &source) : source_(source) {}

  void replace(size_t begin, size_t end, std::string_view with) {
    copyUpTo(begin);
    text_ += with;
    if (!source_.marks.empty())
      marks_.append(with.size(), static_cast<char>(source_.touchesQuoted(begin, end)));
    copied_ = end;
    edited_ = true;
  }

  Piece finish() {
    if (!edited_)
      return source_;
    copyUpTo(source_.text.size());
    return {text_, marks_, source_.first};
  }

private:
  void copyUpTo(size_t end) {
    const Piece kept = source_.slice(copied_, end);
    text_ += kept.text;
    marks_ += kept.marks;
  }

  Piece source_;
  std::string text_;
  std::string marks_;
  size_t copied_ = 0;
  bool edited_ = false;
};

/// Sorts each run of combining marks by class. Marks of one class keep their order.
void orderMarks(std::vector<int32_t> &codes) {
  const auto markClass = [](int32_t code) { return utf8proc_get_property(code)->combining_class; };
  std::vector<std::tuple<int, size_t, int32_t>> marks;
  for (auto at = codes.begin(); at != codes.end();) {
    at = std::find_if(at, codes.end(), markClass);
    marks.clear();
    for (auto mark = at; mark != codes.end() && markClass(*mark) != 0; ++mark)
      marks.emplace_back(markClass(*mark), marks.size(), *mark);
    std::ranges::sort(marks);
    for (const auto &mark : marks)
      *at++ = std::get<2>(mark);
  }
}

/// Appends `text` in a normal form. utf8proc_map would take quadratic time to order the marks.
void appendNormalForm(std::string &out, std::string_view text, Kind form,
                      std::vector<int32_t> &codes) {
  const bool compose = form == Kind::Nfc || form == Kind::Nfkc;
  const bool compatible = form == Kind::Nfkc || form == Kind::Nfkd;
  const auto options = static_cast<utf8proc_option_t>(
      UTF8PROC_STABLE | (compose ? UTF8PROC_COMPOSE : UTF8PROC_DECOMPOSE) |
      (compatible ? UTF8PROC_COMPAT : 0));
  codes.clear();
  for (; !text.empty(); text.remove_prefix(firstCharacter(text).size())) {
    std::array<int32_t, 32> parts; // the longest decomposition, U+FDFA's, has 18
    const auto count =
        utf8proc_decompose_char(codePoint(text), parts.data(), parts.size(), options, nullptr);
    codes.insert(codes.end(), parts.begin(), parts.begin() + std::max<ptrdiff_t>(count, 0));
  }
  orderMarks(codes);

  // U+11A7 composes with nothing, but utf8proc 2.8 lets a Hangul syllable swallow it.
  for (auto at = codes.begin(); at != codes.end();) {
    const auto end = std::find(at + 1, codes.end(), 0x11A7);
    const auto count = utf8proc_normalize_utf32(&*at, end - at, options);
    std::for_each_n(at, count, [&](int32_t code) { appendCharacter(out, code); });
    at = end;
  }
}

/// Normal forms leave ASCII alone, and nothing composes with an ASCII character that follows it.
/// So only the runs of other characters need work, each with the one character before it.
void normalize(std::string_view text, Kind form, Rewrite &rewrite) {
  const auto isAscii = [](char byte) { return static_cast<uint8_t>(byte) < 0x80; };
  std::vector<int32_t> codes;
  std::string normal;
  for (auto at = text.begin(); (at = std::find_if_not(at, text.end(), isAscii)) != text.end();) {
    const size_t begin = at - text.begin() - (at != text.begin());
    at = std::find_if(at, text.end(), isAscii);
    const std::string_view run(text.begin() + begin, at);
    normal.clear();
    appendNormalForm(normal, run, form, codes);
    if (normal == run)
      continue;
    // An unchanged start, such as the end of the template's marker, keeps its own marks.
    const size_t same = std::ranges::mismatch(run, normal).in1 - run.begin();
    rewrite.replace(begin + same, begin + run.size(), std::string_view(normal).substr(same));
  }
}

void lowercase(std::string_view text, Rewrite &rewrite) {
  for (size_t at = 0; at < text.size();) {
    const std::string_view character = firstCharacter(text.substr(at));
    const int32_t code = codePoint(character);
    std::string lower;
    appendCharacter(lower, utf8proc_tolower(code));
    if (code == 0x130) // the one letter whose lower case is two characters
      appendCharacter(lower, 0x307);
    if (lower != character)
      rewrite.replace(at, at + character.size(), lower);
    at += character.size();
  }
}

bool staysJoined(TextStep::Delimiter delimiter, bool leftMatches, bool rightMatches) {
  switch (delimiter) {
  case TextStep::Delimiter::MergedWithPrevious:
    return !leftMatches && rightMatches;
  case TextStep::Delimiter::MergedWithNext:
    return leftMatches && !rightMatches;
  case TextStep::Delimiter::Contiguous:
    return leftMatches == rightMatches;
  default:
    return false;
  }
}

/// The text is a row of spans, each a match or the gap between two. A word is one or more spans.
void split(const Piece &piece, const TextStep &step, const Pattern &pattern,
           const PieceSink &sink) {
  size_t wordBegin = 0;
  size_t wordEnd = 0;
  bool lastMatches = false;
  bool started = false;
  const auto endWord = [&] {
    if (!(lastMatches && step.delimiter == TextStep::Delimiter::Removed))
      sink(piece.slice(wordBegin, wordEnd));
    wordBegin = wordEnd;
  };
  const auto addSpan = [&](size_t end, bool matches) {
    if (started && !staysJoined(step.delimiter, lastMatches, matches))
      endWord();
    wordEnd = end;
    lastMatches = matches;
    started = true;
  };
  pattern.forEachMatch(piece.text, [&](size_t begin, size_t end) {
    if (begin > wordEnd)
      addSpan(begin, step.invert);
    addSpan(end, !step.invert);
  });
  if (wordEnd < piece.text.size())
    addSpan(piece.text.size(), step.invert);
  endWord();
}

} // namespace

StepChain::StepChain(const std::vector<TextStep> &steps) {
  for (const TextStep &step : steps)
    links_.push_back({step, Pattern(step.pattern, step.regex)});
}

void StepChain::runFrom(size_t index, const Piece &piece, const PieceSink &sink) const {
  if (piece.text.empty())
    return;
  if (index == links_.size())
    return sink(piece);

  const TextStep &step = links_[index].step;
  const Pattern &pattern = links_[index].pattern;
  Rewrite rewrite(piece);
  switch (step.kind) {
  case Kind::Split: {
    const auto next = [&](const Piece &word) { runFrom(index + 1, word, sink); };
    return split(piece, step, pattern, std::ref(next));
  }
  case Kind::Replace:
    pattern.forEachMatch(piece.text,
                         [&](size_t begin, size_t end) { rewrite.replace(begin, end, step.text); });
    break;
  case Kind::Prepend:
    rewrite.replace(0, 0, step.text);
    break;
  case Kind::EnsurePrefix:
  case Kind::EnsureFirstPrefix:
    if ((piece.first || step.kind == Kind::EnsurePrefix) && !piece.text.starts_with(step.text))
      rewrite.replace(0, 0, step.text);
    break;
  case Kind::Nfc:
  case Kind::Nfd:
  case Kind::Nfkc:
  case Kind::Nfkd:
    normalize(piece.text, step.kind, rewrite);
    break;
  case Kind::Lowercase:
    lowercase(piece.text, rewrite);
    break;
  }
  runFrom(index + 1, rewrite.finish(), sink);
}

} // namespace rlx
