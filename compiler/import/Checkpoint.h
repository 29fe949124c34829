#pragma once

#include "compiler/import/CheckpointFiles.h"
#include "compiler/import/StoredTensor.h"

#include <nlohmann/json_fwd.hpp>

#include <filesystem>
#include <memory>
#include <vector>

namespace rlxc {

/// A model as published: its config and its named tensors, mapped but not read.
class Checkpoint {
public:
  /// Opens a Hugging Face folder, a GGUF file or any of its shards, or a folder with one GGUF
  /// model. A GGUF model is presented as the Hugging Face folder that it was made from.
  /// Safetensors shards that hold no tensor that is needed are left out, and may be absent.
  static Checkpoint open(const std::filesystem::path &path, const TensorFilter &needs = {});
  /// The tensors of one safetensors file, without a config.
  static Checkpoint ofTensors(const std::filesystem::path &file);

  const std::filesystem::path &path() const { return path_; }
  bool hasConfig() const { return config_ != nullptr; }
  const nlohmann::json &config() const { return *config_; }
  const StoredTensors &tensors() const { return tensors_; }

  /// Drops what has been read from this process's memory. It is read again if it is needed.
  void releasePages() const;

private:
  std::filesystem::path path_;
  std::shared_ptr<const nlohmann::json> config_;
  std::vector<rlx::Mapping> files_;
  StoredTensors tensors_;
};

} // namespace rlxc
