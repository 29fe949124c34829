#pragma once

#include "compiler/import/QuantizedBlock.h"

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

namespace rlxc {

/// How a type of weights is stored: in blocks of `weights` values that take `bytes` bytes.
struct ElementType {
  std::string_view name;
  size_t weights;
  size_t bytes;
  /// Both read as many blocks as fill `out`. Only the quantized types have `unpack`.
  void (*decode)(const std::byte *in, std::span<float> out);
  void (*unpack)(const std::byte *in, std::span<QuantizedBlock> out) = nullptr;
};

/// Null for a type that cannot be read.
const ElementType *findElementType(std::string_view name);

/// Those that can, as a list for a message.
std::string elementTypeNames();

} // namespace rlxc
