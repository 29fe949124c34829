#pragma once

#include <functional>
#include <string_view>

namespace rlx {

/// A stretch of valid UTF-8 on its way through the tokenizer.
struct Piece {
  std::string_view text;
  /// For each byte of `text`, 1 if it is quoted and else 0. Empty if the input had no marks.
  std::string_view marks;
  /// Whether it begins where the input does.
  bool first = false;

  Piece slice(size_t begin, size_t end) const {
    return {text.substr(begin, end - begin),
            marks.empty() ? marks : marks.substr(begin, end - begin), first && begin == 0};
  }
  bool touchesQuoted(size_t begin, size_t end) const {
    return !marks.empty() && marks.substr(begin, end - begin).find('\1') != std::string_view::npos;
  }
};

/// Receives pieces in order. None is empty, and each lives only for the call.
using PieceSink = std::function<void(const Piece &)>;

} // namespace rlx
