#include "runtime/text/Pattern.h"

#include "runtime/support/Fail.h"
#include "runtime/text/Utf8.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <array>

namespace rlx {
namespace {

std::string describe(int error) {
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(error, message.data(), message.size());
  return reinterpret_cast<const char *>(message.data());
}

/// What one thread needs to match.
struct Matcher {
  template <class T> using Owned = std::unique_ptr<T, void (*)(T *)>;
  Owned<pcre2_match_data> data{pcre2_match_data_create(1, nullptr), pcre2_match_data_free};
  Owned<pcre2_match_context> context{pcre2_match_context_create(nullptr), pcre2_match_context_free};

  Matcher() {
    if (!data || !context)
      throw std::bad_alloc();
    // Backtracking once over a long run of spaces would pass the default limit.
    pcre2_set_match_limit(context.get(), UINT32_MAX);
  }
};

} // namespace

Pattern::Pattern(std::string source, bool regex) : source_(std::move(source)) {
  if (!regex)
    return;
  int error = 0;
  size_t offset = 0;
  code_.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(source_.data()), source_.size(),
                            PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C,
                            &error, &offset, nullptr),
              pcre2_code_free);
  if (!code_)
    fail("the regular expression {} is not valid: {}", source_, describe(error));
  // Where this fails, as under a ban on executable memory, PCRE2 interprets the pattern.
  pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE);
}

void Pattern::forEachMatch(std::string_view text,
                           const std::function<void(size_t, size_t)> &found) const {
  if (!code_) {
    if (source_.empty())
      return;
    for (size_t at = 0; (at = text.find(source_, at)) != std::string_view::npos;) {
      found(at, at + source_.size());
      at += source_.size();
    }
    return;
  }

  thread_local const Matcher kMatcher;
  const size_t *ends = pcre2_get_ovector_pointer(kMatcher.data.get());
  size_t lastEnd = std::string_view::npos;
  for (size_t at = 0;;) {
    const int result =
        pcre2_match(code_.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), at,
                    PCRE2_NO_UTF_CHECK, kMatcher.data.get(), kMatcher.context.get());
    if (result == PCRE2_ERROR_NOMATCH)
      return;
    if (result < 0)
      fail("the tokenizer's regular expression {} failed on this text: {}", source_,
           describe(result));
    const size_t begin = ends[0];
    at = ends[1];
    // As in Oniguruma, which `tokenizers` uses, an empty match right after a match is none.
    const bool repeated = at == lastEnd;
    if (!repeated)
      found(begin, lastEnd = at);
    if (at == text.size())
      return;
    if (repeated)
      at += firstCharacter(text.substr(at)).size();
  }
}

} // namespace rlx
