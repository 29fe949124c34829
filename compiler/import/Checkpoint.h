#pragma once

#include "runtime/support/File.h"

#include <nlohmann/json_fwd.hpp>

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace rlxc {

/// A tensor as its file holds it. All dimensions but the last count as rows.
struct StoredTensor {
  /// The file's own name for the element type, such as "BF16".
  std::string type;
  std::vector<int64_t> shape;
  rlx::Bytes bytes;
  std::filesystem::path file;

  /// Converts whole rows, from `firstRow` on, until `out` is full. Any thread may call it.
  /// Fails, naming the type, if it is not one that weights can have.
  void readRows(int64_t firstRow, std::span<float> out) const;
  /// The stored bytes of some rows.
  rlx::Bytes rowBytes(int64_t firstRow, int64_t count) const;
};

/// A model as published: its config and its named tensors, mapped but not read.
class Checkpoint {
public:
  /// Opens a Hugging Face folder.
  static Checkpoint open(const std::filesystem::path &path);

  const std::filesystem::path &path() const { return path_; }
  const nlohmann::json &config() const { return *config_; }
  const std::map<std::string, StoredTensor, std::less<>> &tensors() const { return tensors_; }

private:
  std::filesystem::path path_;
  std::shared_ptr<const nlohmann::json> config_;
  std::vector<rlx::Mapping> files_;
  std::map<std::string, StoredTensor, std::less<>> tensors_;
};

} // namespace rlxc
