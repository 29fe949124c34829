#include "runtime/chat/jinja/Lexer.h"

#include "runtime/support/Fail.h"

#include <cctype>
#include <charconv>

namespace rlx::jinja {
namespace {

using Kind = Lexeme::Kind;
constexpr size_t npos = std::string_view::npos;

bool isAsciiDigit(char c) { return c >= '0' && c <= '9'; }

/// Every kind of line end becomes "\n", and a last one is dropped.
std::string_view normalizeLines(std::string_view source) {
  const Text newline("\n");
  std::string_view text =
      replace(replace(Text(source), "\r\n", newline, -1), "\r", newline, -1).view();
  text.remove_suffix(text.ends_with('\n'));
  return text;
}

class Lexer {
public:
  Lexer(std::string_view source, int &line) : source_(source), rest_(source), line_(line) {}

  Slice<Lexeme> run() {
    while (!rest_.empty()) {
      size_t at = rest_.find('{');
      while (at != npos && peek(at + 1) != '{' && peek(at + 1) != '%' && peek(at + 1) != '#')
        at = rest_.find('{', at + 1);
      lexData(std::min(at, rest_.size()));
      if (rest_.starts_with("{#"))
        skipComment();
      else if (!rest_.empty() && !lexRaw())
        lexTag();
    }
    add(Kind::End, {});
    return lexemes_;
  }

private:
  char peek(size_t at) const { return at < rest_.size() ? rest_[at] : '\0'; }
  /// The length of the opening that starts at `at`, such as "{%-".
  size_t openingSize(size_t at) const { return peek(at + 2) == '-' || peek(at + 2) == '+' ? 3 : 2; }

  std::string_view take(size_t size) {
    const std::string_view taken = rest_.substr(0, size);
    line_ += std::ranges::count(taken, '\n');
    rest_.remove_prefix(taken.size());
    return taken;
  }
  void skipSpace() { take(rest_.size() - strip(rest_, Side::Left).size()); }
  void add(Kind kind, std::string_view spelling, const Value &value = {}) {
    lexemes_.push({kind, line_, spelling, value});
  }

  /// Takes `size` bytes of text, less the white space that the tag after them removes.
  void lexData(size_t size) {
    std::string_view data = rest_.substr(0, size);
    if (peek(size + 2) == '-') {
      data = strip(data, Side::Right);
    } else if (size < rest_.size() && peek(size + 1) != '{' && peek(size + 2) != '+') {
      const size_t lineStart = data.rfind('\n') + 1;
      const bool startsLine = lineStart > 0 || rest_.size() == source_.size() ||
                              source_[source_.size() - rest_.size() - 1] == '\n';
      if (startsLine && strip(data.substr(lineStart)).empty())
        data = data.substr(0, lineStart);
    }
    if (!data.empty())
      add(Kind::Data, {}, Text(data));
    take(size);
  }

  /// Takes `closing` if it is next, with its sign and the white space that it removes.
  bool takeClosing(std::string_view closing, bool trimsNewline) {
    const char sign = peek(0) == '-' || (peek(0) == '+' && trimsNewline) ? peek(0) : '\0';
    if (!rest_.substr(sign ? 1 : 0).starts_with(closing))
      return false;
    take(sign ? 3 : 2);
    if (sign == '-')
      skipSpace();
    else if (!sign && trimsNewline && peek(0) == '\n')
      take(1);
    return true;
  }

  void skipComment() {
    take(openingSize(0));
    const size_t end = rest_.find("#}");
    if (end == npos)
      fail("a comment is not closed");
    take(end > 0 && (rest_[end - 1] == '-' || rest_[end - 1] == '+') ? end - 1 : end);
    takeClosing("#}", true);
  }

  /// If the tag at `at` holds only `word`, the offset of its closing; otherwise npos.
  size_t matchBareTag(size_t at, std::string_view word) const {
    std::string_view text = strip(rest_.substr(at + openingSize(at)), Side::Left);
    if (peek(at + 1) != '%' || !text.starts_with(word))
      return npos;
    text = strip(text.substr(word.size()), Side::Left);
    const bool closes = text.starts_with("%}") || text.starts_with("-%}") ||
                        (text.starts_with("+%}") && word == "endraw");
    return closes ? rest_.size() - text.size() : npos;
  }

  bool lexRaw() {
    const size_t closing = matchBareTag(0, "raw");
    if (closing == npos)
      return false;
    take(closing);
    takeClosing("%}", false);
    size_t end = rest_.find("{%");
    while (end != npos && matchBareTag(end, "endraw") == npos)
      end = rest_.find("{%", end + 1);
    if (end == npos)
      fail("'raw' has no 'endraw'");
    lexData(end);
    take(matchBareTag(0, "endraw"));
    takeClosing("%}", true);
    return true;
  }

  void lexTag() {
    const bool isBlock = peek(1) == '%';
    const std::string_view closing = isBlock ? "%}" : "}}";
    add(Kind::Symbol, take(openingSize(0)).substr(0, 2));
    int openBraces = 0;
    for (skipSpace(); openBraces > 0 || !takeClosing(closing, isBlock); skipSpace()) {
      if (rest_.empty())
        fail("expected '{}', but the template ends", closing);
      openBraces += (peek(0) == '{') - (peek(0) == '}');
      if (isAsciiDigit(peek(0)))
        lexNumber();
      else if (peek(0) == '"' || peek(0) == '\'')
        lexString();
      else if (!lexName())
        lexSymbol();
    }
    add(Kind::Symbol, closing);
  }

  bool lexName() {
    size_t size = 0;
    while (size < rest_.size()) {
      const Character next = characterAt(rest_, size);
      if (next.code != '_' && !isLetter(next.code) && !isDigit(next.code))
        break;
      size = next.end;
    }
    if (size > 0)
      add(Kind::Name, take(size));
    return size > 0;
  }

  void lexSymbol() {
    for (const std::string_view pair : {"//", "**", "==", "!=", "<=", ">="})
      if (rest_.starts_with(pair))
        return add(Kind::Symbol, take(2));
    if (std::string_view("+-*/%~[](){}<>=.:|,").find(peek(0)) == npos)
      fail("the character '{}' is not expected", rest_.substr(0, characterAt(rest_, 0).end));
    add(Kind::Symbol, take(1));
  }

  void lexNumber() {
    const size_t prefix = peek(0) == '0' ? std::string_view("bBoOxX").find(peek(1)) : npos;
    const int base = prefix == npos ? 10 : std::array{2, 8, 16}[prefix / 2];
    take(base == 10 ? 0 : 2);
    const auto endOfDigits = [&](size_t at) {
      while (isAsciiDigit(peek(at)) || peek(at) == '_' ||
             (base == 16 && std::isxdigit(static_cast<unsigned char>(peek(at)))))
        ++at;
      return at;
    };
    const size_t integerEnd = endOfDigits(0);
    size_t end = integerEnd;
    if (base == 10 && lexemes_[lexemes_.size() - 1].spelling != ".") { // `a.0.1` has two indices.
      if (peek(end) == '.' && isAsciiDigit(peek(end + 1)))
        end = endOfDigits(end + 1);
      const size_t exponent = end + 1 + (peek(end + 1) == '+' || peek(end + 1) == '-');
      if ((peek(end) == 'e' || peek(end) == 'E') && isAsciiDigit(peek(exponent)))
        end = endOfDigits(exponent);
    }
    std::string digits(take(end));
    std::erase(digits, '_');
    const auto parse = [&](auto number, auto... radix) {
      const char *last = digits.data() + digits.size();
      const auto [stop, error] = std::from_chars(digits.data(), last, number, radix...);
      if (error != std::errc() || stop != last)
        fail("the number '{}' is malformed or too large", digits.substr(0, 100));
      add(Kind::Literal, {}, number);
    };
    end == integerEnd ? parse(int64_t{}, base) : parse(double{});
  }

  /// What the escape after a backslash stands for, as in a Python string.
  std::string takeEscape() {
    constexpr std::string_view kLetters = "\\'\"abfnrtv";
    constexpr std::string_view kMeanings = "\\'\"\a\b\f\n\r\t\v";
    const char letter = peek(0);
    if (const size_t index = kLetters.find(letter); index != npos || letter == '\n') {
      take(1);
      return letter == '\n' ? "" : std::string(1, kMeanings[index]);
    }
    const size_t hexDigits = letter == 'x' ? 2 : letter == 'u' ? 4 : letter == 'U' ? 8 : 0;
    if (!hexDigits && (letter < '0' || letter > '7'))
      return "\\";
    take(hexDigits ? 1 : 0);
    const std::string_view digits = rest_.substr(0, hexDigits ? hexDigits : 3);
    uint32_t code = 0;
    const char *end = std::from_chars(digits.begin(), digits.end(), code, hexDigits ? 16 : 8).ptr;
    if (take(end - digits.begin()).size() < hexDigits)
      fail("\\{} must be followed by {} hexadecimal digits", letter, hexDigits);
    return encodeCharacter(static_cast<int32_t>(code));
  }

  void lexString() {
    const char quote = take(1)[0];
    std::string text;
    while (peek(0) != quote) {
      if (rest_.empty())
        fail("a string is not closed");
      const std::string_view next = take(1);
      text += next == "\\" ? takeEscape() : next;
    }
    take(1);
    add(Kind::Literal, {}, Text(text));
  }

  std::string_view source_;
  std::string_view rest_;
  int &line_;
  Slice<Lexeme> lexemes_;
};

} // namespace

Slice<Lexeme> lex(std::string_view source, int &line) {
  return Lexer(normalizeLines(source), line).run();
}

} // namespace rlx::jinja
