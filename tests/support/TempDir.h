#pragma once

#include "runtime/support/Fail.h"

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string_view>

namespace rlx::test {

/// A fresh folder that is removed with its contents when the test ends.
class TempDir {
public:
  TempDir() {
    std::string name = std::filesystem::temp_directory_path() / "rlx-test-XXXXXX";
    if (!mkdtemp(name.data()))
      failWithErrno("cannot create {}", name);
    path_ = name;
  }
  ~TempDir() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }
  TempDir(const TempDir &) = delete;
  TempDir &operator=(const TempDir &) = delete;

  const std::filesystem::path &path() const { return path_; }
  std::filesystem::path operator/(std::string_view name) const { return path_ / name; }

  std::filesystem::path write(std::string_view name, std::string_view bytes) const {
    std::ofstream(path_ / name, std::ios::binary) << bytes;
    return path_ / name;
  }

private:
  std::filesystem::path path_;
};

} // namespace rlx::test
