#pragma once

#include <cstdint>
#include <string>

namespace rlx {

/// One step on the way from text to the words that BPE works on. Normalizers and pre-tokenizers
/// both come down to a list of these. Plans store the enums' values, so only add to their ends.
struct TextStep {
  enum class Kind : uint8_t {
    /// Puts `text` in place of each match of `pattern`.
    Replace,
    /// Puts `text` in front.
    Prepend,
    /// Puts `text` in front unless it is there already.
    EnsurePrefix,
    /// The same, but only at the very start of the input.
    EnsureFirstPrefix,
    Nfc,
    Nfd,
    Nfkc,
    Nfkd,
    Lowercase,
    /// Cuts at each match of `pattern`.
    Split,
  };
  /// What Split does with a match.
  enum class Delimiter : uint8_t {
    Isolated,
    Removed,
    MergedWithPrevious,
    MergedWithNext,
    Contiguous,
  };

  Kind kind = Kind::Replace;
  std::string pattern;
  /// Whether `pattern` is a regular expression, in PCRE2's syntax, rather than literal.
  bool regex = false;
  std::string text;
  Delimiter delimiter = Delimiter::Isolated;
  /// Makes Split take what lies between the matches as the matches.
  bool invert = false;
};

} // namespace rlx
