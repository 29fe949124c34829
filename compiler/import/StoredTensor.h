#pragma once

#include "compiler/import/QuantizedBlock.h"
#include "runtime/support/File.h"

#include <cstdint>
#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <vector>

namespace rlxc {

/// A tensor in a mapped file. Its readers give the values of the Hugging Face checkpoint, and any
/// thread may call them.
struct StoredTensor {
  /// The file's own name for the element type, such as "BF16" or "Q4_K".
  std::string type;
  std::vector<int64_t> shape;
  rlx::Bytes bytes;
  std::filesystem::path file;
  /// If not 0, the first dimension is made of heads of this size, and the file interleaves the
  /// two halves of each.
  int64_t interleavedHead = 0;
  /// If not empty, `bytes` holds only the first half of each slice along the first dimension, and
  /// this holds the other.
  rlx::Bytes secondHalves = {};
  /// Whether the file holds each value plus 1. Only vectors do, and those are never quantized.
  bool holdsOne = false;

  /// Converts numbers, from the one at index `first` on, until `out` is full. Fails, naming the
  /// type, if it is not one that weights can have. Interleaved heads are read in whole rows.
  void readNumbers(int64_t first, std::span<float> out) const;
  /// The same for a quantized type, without decoding.
  void readBlocks(int64_t first, std::span<QuantizedBlock> out) const;
};

using StoredTensors = std::map<std::string, StoredTensor, std::less<>>;

} // namespace rlxc
