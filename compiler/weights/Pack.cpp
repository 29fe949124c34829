#include "compiler/weights/Pack.h"

#include "compiler/weights/Quantize.h"

#include <bit>
#include <cstring>

namespace rlxc {
namespace {

struct Bf16 {
  explicit Bf16(float number) {
    const auto wide = std::bit_cast<uint32_t>(number);
    bits = (wide + 0x7fff + ((wide >> 16) & 1)) >> 16;
  }
  explicit operator float() const { return std::bit_cast<float>(uint32_t{bits} << 16); }

  uint16_t bits;
};

template <class Number> void put(std::byte *array, int64_t index, Number number) {
  std::memcpy(array + index * sizeof number, &number, sizeof number);
}

template <class Number, int UnitDepth> void packFloats(std::span<float> columns, std::byte *panel) {
  const int64_t depth = columns.size() / kPanelColumns;
  int64_t index = 0;
  for (int64_t first = 0; first < depth; first += UnitDepth)
    for (int64_t column = 0; column < kPanelColumns; ++column)
      for (float &weight : columns.subspan(column * depth + first).template first<UnitDepth>()) {
        const auto stored = static_cast<Number>(weight);
        put(panel, index++, stored);
        weight = static_cast<float>(stored);
      }
}

/// Sets a field from the codes of one step, without their `dropped` lowest bits.
void packField(IntegerFormat::Field field, int dropped, const QuantizedBlock *blocks,
               int64_t stride, int firstCode, std::byte *group) {
  const uint32_t mask = 0x01010101U * ((1U << field.count) - 1);
  for (int64_t column = 0; column < kPanelColumns; ++column) {
    uint32_t codes = 0;
    uint32_t word = 0;
    std::memcpy(&codes, &blocks[column * stride].codes[firstCode], sizeof codes);
    std::memcpy(&word, group + field.offset + column * sizeof word, sizeof word);
    put(group + field.offset, column, word | ((codes >> dropped) & mask) << field.shift);
  }
}

/// Column c's block is `blocks[c * stride]`.
void packUnit(const IntegerFormat &format, const QuantizedBlock *blocks, int64_t stride,
              std::byte *unit) {
  std::memset(unit, 0, format.unitBytes());
  for (int64_t column = 0; column < kPanelColumns; ++column) {
    put(unit, column, blocks[column * stride].scale);
    if (format.hasBase)
      put(unit + IntegerFormat::kBasesOffset, column, blocks[column * stride].base);
  }
  for (int index = 0; index < format.groupsPerUnit(); ++index) {
    std::byte *group = unit + format.headerBytes() + index * format.groupBytes();
    for (int64_t column = 0; format.hasFactors() && column < kPanelColumns; ++column) {
      put(group, column, blocks[column * stride].groupScales[index]);
      if (format.hasBase)
        put(group + IntegerFormat::kBaseFactorsOffset, column,
            blocks[column * stride].groupBases[index]);
    }
    for (int step = 0; step < format.steps(); ++step) {
      const int firstCode = index * format.groupDepth + step * IntegerFormat::kStepDepth;
      packField(format.lowField(step), 0, blocks, stride, firstCode, group);
      if (format.highField(step).count > 0)
        packField(format.highField(step), 4, blocks, stride, firstCode, group);
    }
  }
}

} // namespace

bool areModerate(std::span<const float> numbers) {
  size_t moderate = 0; // Counting vectorises, where stopping at the first would not.
  for (const float number : numbers)
    moderate += std::abs(number) <= kGreatestWeight;
  return moderate == numbers.size();
}

void packPanel(hir::Encoding encoding, std::span<float> columns, std::byte *panel) {
  if (encoding == hir::Encoding::F32)
    return packFloats<float, 1>(columns, panel);
  if (encoding == hir::Encoding::F16)
    return packFloats<_Float16, 1>(columns, panel);
  if (encoding == hir::Encoding::BF16)
    return packFloats<Bf16, 2>(columns, panel);
  const IntegerFormat format = IntegerFormat::of(encoding);
  const int64_t depth = columns.size() / kPanelColumns;
  std::array<QuantizedBlock, kPanelColumns> blocks;
  for (int64_t unit = 0; unit < depth / format.unitDepth; ++unit) {
    quantizeUnit(format, &columns[unit * format.unitDepth], depth, blocks);
    packUnit(format, blocks.data(), 1, panel + unit * format.unitBytes());
  }
}

void packPanel(hir::Encoding encoding, std::span<const QuantizedBlock> columns, std::byte *panel) {
  const IntegerFormat format = IntegerFormat::of(encoding);
  const int64_t units = columns.size() / kPanelColumns;
  for (int64_t unit = 0; unit < units; ++unit)
    packUnit(format, &columns[unit], units, panel + unit * format.unitBytes());
}

} // namespace rlxc
