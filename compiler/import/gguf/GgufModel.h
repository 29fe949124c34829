#pragma once

#include "compiler/import/gguf/GgufFile.h"

namespace rlxc {

/// What the Hugging Face folder of a GGUF model would hold.
struct GgufModel {
  std::shared_ptr<const nlohmann::json> config;
  /// They point into the file's mappings.
  StoredTensors tensors;
};

/// Refuses, by name, any architecture, type, tensor or key that it cannot carry over.
GgufModel translateGguf(const GgufFile &file);

} // namespace rlxc
