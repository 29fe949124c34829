#pragma once

#include "runtime/text/Tokenizer.h"

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace rlx {

struct DecodeOptions {
  bool skipSpecial = true;
  /// The tokens carry on a text, such as a raw prompt, so a space at their start is kept.
  bool continuation = false;
};

/// Turns tokens into text as they come. Each piece is valid UTF-8 and may be empty; bytes that can
/// form no character become U+FFFD. A piece lives until the next call.
class TextStream {
public:
  explicit TextStream(Tokenizer tokenizer, const DecodeOptions &options = {});

  std::string_view push(Token token);
  /// The last piece: U+FFFD if the tokens ended inside a character.
  std::string_view finish();

private:
  Tokenizer tokenizer_;
  bool skipSpecial_;
  int spacesToDrop_;
  std::string unfinished_;
  std::string piece_;
};

/// All the pieces of a TextStream, joined.
std::string decode(const Tokenizer &tokenizer, std::span<const Token> tokens,
                   const DecodeOptions &options = {});

/// Passes text on up to the first stop string to be completed, however the text is cut into
/// pieces. It holds back only what may yet become one. A result lives until the next call.
class StopFilter {
public:
  /// A stop string that is empty or not UTF-8 is an error.
  explicit StopFilter(const std::vector<std::string> &stops);

  /// The text that is now known to come before any stop string. Empty once stopped.
  std::string_view push(std::string_view piece);
  /// What was held back, for a text that ended without a stop string.
  std::string_view finish();
  bool stopped() const { return stopped_; }

private:
  /// A Knuth-Morris-Pratt matcher.
  struct Stop {
    std::string text;
    /// For each prefix of `text`, the length of the longest shorter prefix that it ends with.
    std::vector<size_t> borders;
    size_t matched = 0;

    size_t advance(size_t length, char next) const;
  };

  std::string_view release(size_t keep);

  std::vector<Stop> stops_;
  std::string held_;
  std::string piece_;
  bool stopped_ = false;
};

} // namespace rlx
