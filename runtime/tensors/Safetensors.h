#pragma once

#include "runtime/support/File.h"

#include <cstdint>
#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace rlx {

/// A tensor inside a file's bytes: little-endian, row-major, and not necessarily aligned.
struct TensorView {
  /// The format's name for the element type, such as "BF16".
  std::string type;
  std::vector<int64_t> shape;
  Bytes bytes;
};

/// The tensors of a safetensors file, which errors call `name`. They cover its data exactly, no
/// shape overflows, and a tensor of a known type has just the bytes that its shape needs.
std::map<std::string, TensorView, std::less<>> parseSafetensors(Bytes file, std::string_view name);

/// Writes a safetensors file piece by piece, so that no tensor has to be in memory whole.
class SafetensorsWriter {
public:
  struct Entry {
    std::string name;
    std::string type;
    std::vector<int64_t> shape;
  };

  SafetensorsWriter(const std::filesystem::path &path, std::span<const Entry> entries);

  /// Adds the next bytes of the tensors, in the order of their entries.
  void append(Bytes bytes);
  /// Puts the file in place. All bytes must have been appended.
  void commit();

private:
  AtomicFile file_;
  uint64_t written_ = 0;
  uint64_t size_ = 0;
};

} // namespace rlx
