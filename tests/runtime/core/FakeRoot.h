#pragma once

#include "tests/support/TempDir.h"

namespace rlx::test {

/// A folder that stands for the root, with these files in it.
struct FakeRoot : TempDir {
  FakeRoot(std::initializer_list<std::pair<const char *, std::string>> files) {
    for (const auto &[name, text] : files) {
      create_directories((*this / name).parent_path());
      write(name, text);
    }
  }
};

} // namespace rlx::test
