#include "compiler/import/tokenizer/Regex.h"

#include "runtime/support/Fail.h"

#include <algorithm>
#include <cctype>

namespace rlxc {
namespace {

constexpr size_t kNone = std::string_view::npos;

bool isOneOf(char character, std::string_view set) { return set.find(character) != kNone; }

class Translator {
public:
  explicit Translator(std::string_view pattern) : pattern_(pattern), rest_(pattern) {}

  std::string run() {
    while (!rest_.empty()) {
      if (rest_[0] == '\\' && rest_.size() > 1)
        escape();
      else if (inClass_)
        classMember();
      else
        atom();
    }
    return out_;
  }

private:
  [[noreturn]] void refuse(size_t length) const {
    rlx::fail("'{}' in the regular expression {} is not supported", rest_.substr(0, length),
              pattern_);
  }
  void put(std::string_view text, size_t consumed) {
    out_ += text;
    rest_.remove_prefix(consumed);
  }
  void copy(size_t length) { put(rest_.substr(0, length), length); }

  void escape() {
    const char letter = rest_[1];
    const size_t close = rest_.substr(2).starts_with('{') ? rest_.find('}') : kNone;
    if (letter == 's' || letter == 'S') {
      // PCRE2's \s also takes U+180E.
      put(letter == 's' ? R"(\p{White_Space})" : R"(\P{White_Space})", 2);
    } else if (isOneOf(letter, "pP") && close != kNone) {
      // General categories have short names. For a script, PCRE2 would add its extensions.
      const size_t name = rest_[3] == '^' ? 4 : 3;
      copy(name);
      put(close - name > 2 ? "sc:" : "", 0);
      copy(close + 1 - name);
    } else if (letter == 'x' && close != kNone) {
      copy(close + 1);
    } else if (letter == 'u' && rest_.size() >= 6) {
      put(fmt::format("\\x{{{}}}", rest_.substr(2, 4)), 6);
    } else if (letter == 'v') {
      put(R"(\x0B)", 2);
    } else if (isOneOf(letter, "dDrntfAzZ") || !std::isalnum(static_cast<uint8_t>(letter)) ||
               (letter == 'x' && rest_.size() > 2 && isOneOf(rest_[2], "01234567"))) {
      copy(2);
    } else {
      refuse(2);
    }
  }

  void classMember() {
    if (rest_[0] == '[' || rest_.starts_with("&&")) // Oniguruma nests and intersects classes
      refuse(2);
    inClass_ = rest_[0] != ']';
    copy(1);
  }

  void atom() {
    if (rest_[0] == '[') {
      inClass_ = true;
      copy(rest_.starts_with("[^") ? 2 : 1);
      if (rest_.starts_with(']'))
        copy(1);
    } else if (rest_.starts_with("(?")) {
      constexpr std::string_view kGroups[] = {"(?:", "(?=", "(?!", "(?<", "(?>", "(?i:"};
      if (std::ranges::none_of(kGroups, [&](auto group) { return rest_.starts_with(group); }))
        refuse(4);
      copy(2);
    } else if (rest_.starts_with("{,")) {
      put("{0,", 2);
    } else if (rest_.starts_with("}+") || rest_.starts_with("(*")) {
      refuse(2); // a repeated repeat to one engine, and possessive to the other; a PCRE2 verb
    } else {
      copy(1);
    }
  }

  std::string_view pattern_;
  std::string_view rest_;
  std::string out_;
  bool inClass_ = false;
};

} // namespace

std::string translateRegex(std::string_view pattern) { return Translator(pattern).run(); }

} // namespace rlxc
