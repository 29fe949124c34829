#pragma once

#include "compiler/Compiler.h"
#include "rlx/Plan.h"
#include "tests/support/TempDir.h"

#include <cstring>
#include <random>

namespace rlx::test {

inline constexpr int kContext = 1024;
inline constexpr int kVocabulary = 512;

/// The plan of a tiny checkpoint, compiled once. "gemma3-long" has a sliding window of 72 in three
/// of its four layers, and "llama" has three layers and no window.
inline std::filesystem::path planOf(const std::string &name) {
  static const TempDir folder;
  if (!exists(folder / name))
    rlxc::compile(std::filesystem::path(RLX_TESTS_DIR) / "data" / name / "model", folder / name,
                  {.context = kContext});
  return folder / name;
}

inline std::vector<Token> randomTokens(size_t count, int seed) {
  std::mt19937 random(seed);
  std::vector<Token> tokens(count);
  for (Token &token : tokens)
    token = random() % kVocabulary;
  return tokens;
}

/// Appends the tokens, and gives the logits of all of them.
inline std::vector<float> append(Sequence &sequence, std::span<const Token> tokens) {
  std::vector<float> logits(tokens.size() * kVocabulary);
  sequence.append(tokens, logits);
  return logits;
}

inline bool sameBits(std::span<const float> a, std::span<const float> b) {
  return a.size() == b.size() &&
         (a.empty() || std::memcmp(a.data(), b.data(), a.size_bytes()) == 0);
}

/// Whether `logits` have the bits that a fresh sequence gives for the last rows of `tokens`.
inline bool asIfFresh(const Plan &plan, std::span<const Token> tokens,
                      const std::vector<float> &logits) {
  std::vector<float> fresh(logits.size());
  Sequence(plan).append(tokens, fresh);
  return sameBits(fresh, logits);
}

} // namespace rlx::test
