#pragma once

#include "tests/support/TempDir.h"

namespace rlx::test {

/// A copy of one of the tiny checkpoints, for a test to change.
class ModelFolder : public TempDir {
public:
  explicit ModelFolder(std::string_view name) {
    copy(std::filesystem::path(RLX_TESTS_DIR) / "data" / name / "model", path());
  }

  void remove(std::string_view name) const { std::filesystem::remove(path() / name); }
};

// The tiny checkpoints' special tokens.
inline constexpr int kEos = 1;
inline constexpr int kBos = 2;
inline constexpr int kStartOfTurn = 5;
inline constexpr int kEndOfTurn = 6;

} // namespace rlx::test
