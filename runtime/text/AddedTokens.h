#pragma once

#include "runtime/text/Piece.h"
#include "runtime/text/Vocabulary.h"

#include <vector>

namespace rlx {

/// Finds added tokens in text: the leftmost, and of those the longest.
class AddedTokens {
public:
  AddedTokens(const stored::AddedSet &stored, const Vocabulary &vocabulary);

  /// In the order of the text, appends each token to `out` and gives what lies between to `rest`.
  void split(const Piece &piece, std::vector<Token> &out, const PieceSink &rest) const;

private:
  struct Match {
    Token token = kNoToken;
    size_t end = 0;
  };

  Match longestAt(const Piece &piece, size_t begin) const;

  Vocabulary vocabulary_;
  StringTable patterns_;
  std::span<const Token> ids_;
  std::span<const uint32_t> starts_;
};

} // namespace rlx
