#include "runtime/text/Bpe.h"

#include "runtime/support/Fail.h"
#include "runtime/text/Utf8.h"

#include <algorithm>

namespace rlx {
namespace {

constexpr int32_t kNoSymbol = -1;

} // namespace

Bpe::Bpe(const stored::Bpe &stored, const Vocabulary &vocabulary, std::vector<Token> &out)
    : vocabulary_(vocabulary), merges_(view(stored.merges())), results_(view(stored.results())),
      joins_(view(stored.joins())), byteIds_(view(stored.byte_ids())),
      fallbackIds_(view(stored.fallback_ids())), unknown_(stored.unknown()),
      fuseUnknown_(stored.fuse_unknown()), ignoreMerges_(stored.ignore_merges()),
      byteLevel_(stored.byte_level()), out_(out) {
  expectIntact(!joins_.empty() && byteIds_.size() == 256 && fallbackIds_.size() == 256);
}

Token Bpe::findInModel(std::string_view spelling) const {
  const Token token = vocabulary_.find(spelling);
  return token != kNoToken && vocabulary_.has(token, kInModel) ? token : kNoToken;
}

Token Bpe::findWhole(const Piece &word) {
  if (!byteLevel_)
    return findInModel(word.text);
  spelled_.clear();
  for (const char byte : word.text)
    spelled_ += byteSpelling(byte);
  return findInModel(spelled_);
}

bool Bpe::isForged(Token token, bool quoted) const {
  return quoted && vocabulary_.has(token, kControl);
}

bool Bpe::canFallBack(std::string_view spelling) const {
  return std::ranges::all_of(spelling,
                             [&](uint8_t byte) { return fallbackIds_[byte] != kNoToken; });
}

bool Bpe::canJoin(Token left, Token right) const {
  const size_t bit = homeSlot(pairKey(left, right), joins_.size() * 64);
  return (joins_[bit / 64] >> bit % 64 & 1) != 0;
}

uint32_t Bpe::findRank(Token left, Token right) const {
  const uint64_t key = pairKey(left, right);
  size_t slot = homeSlot(key, merges_.size());
  for (size_t probes = 0; probes < merges_.size(); ++probes) {
    const uint64_t entry = merges_[slot];
    if (entry == kNoMerge)
      return kNoRank;
    if (entry >> kRankBits == key) {
      expectIntact((entry & kNoRank) < results_.size());
      return entry & kNoRank;
    }
    slot = nextSlot(slot, merges_.size());
  }
  failDamaged();
}

void Bpe::addSymbol(Token token, bool quoted) {
  const auto index = static_cast<int32_t>(symbols_.size());
  symbols_.push_back({token, index - 1, index + 1, kNoRank, quoted});
}

void Bpe::encode(const Piece &word) {
  const std::string_view text = word.text;
  // Each byte makes at most two symbols, by falling back from its byte-level spelling.
  if (text.size() > INT32_MAX / 2)
    fail("the text has a word of {}, which is too long to tokenize", formatBytes(text.size()));
  if (ignoreMerges_) {
    const Token whole = findWhole(word);
    if (whole != kNoToken && !isForged(whole, word.touchesQuoted(0, text.size())))
      return out_.push_back(whole);
  }

  // As in `tokenizers`, an unknown token waits for the next known character, even past bytes that
  // fell back, and without an unknown token a character that has no token is dropped.
  bool unknownWaits = false;
  const auto addWaitingUnknown = [&] {
    if (std::exchange(unknownWaits, false))
      addSymbol(unknown_, !word.marks.empty());
  };
  bool lastIsCharacter = false;
  for (size_t at = 0; at < text.size();) {
    const auto lead = static_cast<uint8_t>(text[at]);
    const std::string_view unit = byteLevel_ ? text.substr(at, 1) : firstCharacter(text.substr(at));
    const bool quoted = word.touchesQuoted(at, at + unit.size());
    const auto spelling = [&] { return byteLevel_ ? byteSpelling(lead) : unit; };
    at += unit.size();

    const Token token = unit.size() == 1 ? byteIds_[lead] : findInModel(unit);
    if (token != kNoToken && !(isForged(token, quoted) && canFallBack(spelling()))) {
      // Cutting wherever no merge can cross keeps the heap small, even if the text is one word.
      if (lastIsCharacter && !unknownWaits && !canJoin(symbols_.back().token, token))
        flush();
      addWaitingUnknown();
      addSymbol(token, quoted);
      lastIsCharacter = true;
    } else if (canFallBack(spelling())) {
      for (const uint8_t byte : spelling())
        addSymbol(fallbackIds_[byte], quoted);
      lastIsCharacter = false;
    } else if (unknown_ != kNoToken) {
      if (!fuseUnknown_)
        addWaitingUnknown();
      unknownWaits = true;
    }
  }
  addWaitingUnknown();
  flush();
}

void Bpe::queueMerge(int32_t left) {
  Symbol &symbol = symbols_[left];
  symbol.rank = kNoRank;
  if (symbol.next == kNoSymbol)
    return;
  const Symbol &right = symbols_[symbol.next];
  const uint32_t rank = findRank(symbol.token, right.token);
  if (rank == kNoRank || isForged(results_[rank], symbol.quoted || right.quoted))
    return;
  symbol.rank = rank;
  queue_.push_back(uint64_t{rank} << 32 | static_cast<uint32_t>(left));
  std::ranges::push_heap(queue_, std::greater());
}

void Bpe::flush() {
  if (symbols_.empty())
    return;
  symbols_.back().next = kNoSymbol;
  for (int32_t left = 0; left + 1 < std::ssize(symbols_); ++left)
    queueMerge(left);

  while (!queue_.empty()) {
    std::ranges::pop_heap(queue_, std::greater());
    const uint32_t rank = queue_.back() >> 32;
    const auto left = static_cast<int32_t>(queue_.back());
    queue_.pop_back();
    Symbol &symbol = symbols_[left];
    if (symbol.rank != rank)
      continue;
    Symbol &right = symbols_[symbol.next];
    right.rank = kNoRank;
    symbol.token = results_[rank];
    symbol.quoted |= right.quoted;
    symbol.next = right.next;
    if (symbol.next != kNoSymbol)
      symbols_[symbol.next].previous = left;
    queueMerge(left);
    if (symbol.previous != kNoSymbol)
      queueMerge(symbol.previous);
  }

  for (int32_t at = 0; at != kNoSymbol; at = symbols_[at].next)
    out_.push_back(vocabulary_.checked(symbols_[at].token));
  symbols_.clear();
}

} // namespace rlx
