#pragma once

#include "compiler/import/StoredTensor.h"

#include <nlohmann/json_fwd.hpp>

#include <memory>
#include <optional>
#include <string_view>

namespace rlxc {

/// The keys and values of a GGUF file. Every error names the file and the key.
class GgufMetadata {
public:
  GgufMetadata(std::string file, nlohmann::json &&values);

  const std::string &file() const { return file_; }
  const nlohmann::json &values() const { return *values_; }

  /// Fails if the value is not a T: a bool, int64_t, double or std::string_view, or a vector of one
  /// of the last three. Strings live as long as the metadata.
  template <class T> std::optional<T> find(std::string_view key) const;
  template <class T> T require(std::string_view key) const {
    std::optional<T> value = find<T>(key);
    if (!value)
      reject(key, "it is needed");
    return std::move(*value);
  }

  /// Fails with "FILE sets KEY to VALUE, but REASON".
  [[noreturn]] void reject(std::string_view key, std::string_view reason) const;

private:
  std::string file_;
  std::shared_ptr<const nlohmann::json> values_;
};

/// A GGUF model as its files spell it, mapped but not read.
struct GgufFile {
  GgufMetadata metadata;
  /// Shapes have the slowest dimension first. A tensor whose type cannot be read has no bytes.
  StoredTensors tensors;
  std::vector<rlx::Mapping> mappings;

  /// Opens a file of version 2 or 3 and, if it is a shard, the others beside it.
  static GgufFile open(const std::filesystem::path &path);
};

} // namespace rlxc
