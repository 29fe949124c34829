#pragma once

// What the writer and the reader of Tokenizer.fbs must agree on. The hashed tables probe linearly.

#include "rlx/Plan.h"

#include <cstdint>
#include <string_view>

namespace rlx {

inline constexpr Token kNoToken = -1;

enum TokenFlag : uint8_t {
  kInModel = 1, // BPE can make it; it is not only an added token
  kSpecial = 2,
  kControl = 4,
  kSingleWord = 8,
  kLeftStrip = 16,
  kRightStrip = 32,
};

// A merge's slot is, from the top: left id, right id, rank.
inline constexpr int kIdBits = 21;
inline constexpr int kRankBits = 22;
inline constexpr uint64_t kNoMerge = ~uint64_t{0};
inline constexpr uint32_t kNoRank = (1U << kRankBits) - 1;
inline constexpr size_t kMaxTokens = 2'000'000;
inline constexpr size_t kMaxMerges = 4'000'000;
inline constexpr size_t kMaxSteps = 64;
static_assert(kMaxTokens < (1U << kIdBits) && kMaxMerges < kNoRank);

inline uint64_t pairKey(Token left, Token right) {
  return static_cast<uint64_t>(left) << kIdBits | static_cast<uint64_t>(right);
}

/// Where the search for a key starts, in a table of any size below 2^32.
inline size_t homeSlot(uint64_t key, size_t slots) {
  return ((key * 0x9E3779B97F4A7C15) >> 32) * slots >> 32;
}

inline size_t nextSlot(size_t slot, size_t slots) { return slot + 1 == slots ? 0 : slot + 1; }

uint64_t spellingKey(std::string_view spelling);

/// The printable character, in UTF-8, that stands for a byte in a byte-level vocabulary.
std::string_view byteSpelling(uint8_t byte);

} // namespace rlx
