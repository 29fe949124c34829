#include "compiler/weights/Pack.h"

#include <bit>
#include <cstring>

namespace rlxc {
namespace {

uint16_t toBf16(float number) {
  const auto bits = std::bit_cast<uint32_t>(number);
  return (bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
}

template <int UnitDepth, class Narrow>
void packFloats(const float *columns, int64_t stride, std::byte *panel, Narrow narrow) {
  for (int64_t first = 0; first < stride; first += UnitDepth)
    for (int64_t column = 0; column < kPanelColumns; ++column)
      for (int step = 0; step < UnitDepth; ++step) {
        const auto stored = narrow(columns[column * stride + first + step]);
        std::memcpy(panel, &stored, sizeof stored);
        panel += sizeof stored;
      }
}

} // namespace

void packPanel(hir::Encoding encoding, std::span<const float> columns, int64_t stride,
               std::byte *panel) {
  switch (encoding) {
  case hir::Encoding::F32:
    return packFloats<1>(columns.data(), stride, panel, [](float number) { return number; });
  case hir::Encoding::F16:
    return packFloats<1>(columns.data(), stride, panel, [](float x) { return _Float16(x); });
  case hir::Encoding::BF16:
    return packFloats<2>(columns.data(), stride, panel, [](float x) { return toBf16(x); });
  }
}

} // namespace rlxc
