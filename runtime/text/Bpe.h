#pragma once

#include "runtime/text/Piece.h"
#include "runtime/text/Vocabulary.h"

#include <string>
#include <vector>

namespace rlx {

/// Turns words into tokens, in O(n log n) for a word of n characters. It holds working memory, so
/// each call to encode a text makes its own.
class Bpe {
public:
  /// Tokens are appended to `out`.
  Bpe(const stored::Bpe &stored, const Vocabulary &vocabulary, std::vector<Token> &out);

  void encode(const Piece &word);

private:
  /// A node of a linked list that lies in `symbols_`.
  struct Symbol {
    Token token;
    int32_t previous;
    int32_t next;
    /// Of the merge with the next symbol.
    uint32_t rank;
    bool quoted;
  };

  Token findInModel(std::string_view spelling) const;
  Token findWhole(const Piece &word);
  bool isForged(Token token, bool quoted) const;
  bool canFallBack(std::string_view spelling) const;
  bool canJoin(Token left, Token right) const;
  uint32_t findRank(Token left, Token right) const;
  void addSymbol(Token token, bool quoted);
  void queueMerge(int32_t left);
  /// Merges the symbols, and moves them to the output.
  void flush();

  const Vocabulary &vocabulary_;
  std::span<const uint64_t> merges_;
  std::span<const Token> results_;
  std::span<const uint64_t> joins_;
  std::span<const Token> byteIds_;
  std::span<const Token> fallbackIds_;
  Token unknown_;
  bool fuseUnknown_;
  bool ignoreMerges_;
  bool byteLevel_;

  std::vector<Token> &out_;
  std::vector<Symbol> symbols_;
  /// A heap of rank << 32 | left symbol, least first. An entry is stale if the symbol's rank
  /// differs.
  std::vector<uint64_t> queue_;
  std::string spelled_;
};

} // namespace rlx
