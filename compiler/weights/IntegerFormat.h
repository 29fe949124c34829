#pragma once

#include "compiler/weights/Layout.h"

#include <span>

namespace rlxc {

/// An encoding of weights as small integers. A weight is scale · level + base, where a level is
/// what its code stands for; each column has one scale and base for each group of inputs.
///
/// A unit of a panel holds, for all 64 columns side by side:
///
///     16-bit scales, [f16 bases], then for each group:
///         [8-bit factors of the scale, [8-bit factors of the base]], the planes of codes
///
/// A plane gives each column four bytes, one for each input of a step, as the dot instructions take
/// them. An 8-bit step is one plane. Otherwise two steps share a plane for their low four bits, and
/// their higher bits are gathered, step by step from bit 0, in a plane before theirs.
struct IntegerFormat {
  static constexpr int kStepDepth = 4;
  static constexpr int64_t kPlaneBytes = kPanelColumns * kStepDepth;

  static IntegerFormat of(hir::Encoding encoding);

  int bits;
  /// A level is its code less this. A table's levels plus this are bytes without a sign.
  int zeroPoint;
  /// Ascending, if the levels are not evenly spaced.
  std::span<const int8_t> table;
  bool hasBase = false;
  int unitDepth = 32;
  /// The project's own encodings. Each group of inputs is multiplied by the Hadamard matrix, which
  /// spreads outliers evenly, and the weights by its inverse. Their scales are bf16, not f16.
  bool rotated = false;

  /// Processors without a 32-bit dot instruction run fastest when they stay in 16 bits for a chain
  /// of this many inputs, which is then two sums: of the first and the last two inputs of each
  /// step. Such a sum is at most the norm of its levels times the norm of its inputs. So the
  /// levels' norm is kept within `normLimit`, and the kernel scales its inputs to keep the product
  /// in range.
  int chainDepth = 32;
  /// 0 sets no limit but the greatest level.
  int normLimit = 0;

  int groupDepth = 0;

  int level(int code) const { return table.empty() ? code - zeroPoint : table[code]; }
  int lowestLevel() const { return level(0); }
  int highestLevel() const { return level((1 << bits) - 1); }

  int steps() const { return groupDepth / kStepDepth; }
  int groupsPerUnit() const { return unitDepth / groupDepth; }
  bool hasFactors() const { return groupsPerUnit() > 1; }

  /// The offset of the bases in a unit. The scales are at 0.
  static constexpr int64_t kBasesOffset = kPanelColumns * 2;
  int64_t headerBytes() const { return kBasesOffset * (hasBase ? 2 : 1); }
  /// The offsets within a group. The scale's factors are at 0.
  static constexpr int64_t kBaseFactorsOffset = kPanelColumns;
  int64_t planesOffset() const { return hasFactors() ? kPanelColumns * (hasBase ? 2 : 1) : 0; }
  int64_t groupBytes() const { return planesOffset() + kPlaneBytes * steps() * bits / 8; }
  int64_t unitBytes() const { return headerBytes() + groupsPerUnit() * groupBytes(); }

  /// Some bits of each code of a step: `count` of them, from bit `shift` of a plane's bytes.
  struct Field {
    int64_t offset;
    int shift;
    int count;
  };
  Field lowField(int step) const;
  /// The bits above the low four; its count may be 0.
  Field highField(int step) const;
};

/// Whether an encoding takes its codes from the checkpoint, rather than from quantizing.
inline bool keepsGgufBlocks(hir::Encoding encoding) {
  return !hir::isFloat(encoding) && !IntegerFormat::of(encoding).rotated;
}

} // namespace rlxc
