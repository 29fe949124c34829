#pragma once

#include "compiler/codegen/cpu/Product.h"

namespace rlxc::cpu {

/// Rounds f32 numbers to a floating-point encoding, as they are stored.
Val narrowFloats(Val numbers, hir::Encoding encoding);

/// Products with f32, f16 and bf16 panels. Where the machine has a bf16 dot instruction, bf16
/// panels meet inputs rounded to bf16. Otherwise weights are widened, and meet f32 inputs.
class FloatProduct final : public Product {
public:
  using Product::Product;

  int64_t inputUnitBytes() const override { return layout_.unitDepth * inputNumberBytes(); }
  void encodeInput(Val row, Val first, int64_t count, int64_t width,
                   const RowReader &read) const override;
  void decodeInput(Val row, int64_t width, Val out) const override;
  void decodeColumn(Val panel, Val column, int64_t depth, Val out) const override;

private:
  bool usesDot() const { return encoding_ == hir::Encoding::BF16 && machine_.bf16Dot; }
  int64_t inputNumberBytes() const { return usesDot() ? 2 : 4; }
  /// The multiply-add instructions that one vector of sums takes for a unit.
  int stepsPerUnit() const { return usesDot() ? 1 : layout_.unitDepth; }
  int unitsPerTurn() const;

  int64_t blockUnits() const override;
  int64_t stagedUnitBytes() const override;
  /// So few sums would wait for each other.
  bool stagesForRest() const override { return false; }
  void stage(Val weights, Val units, Val staged) const override;
  void emitTile(const Tile &tile) const override;
  void emitStreams(int rows, const Operands &operands, const Streams &streams) const override;

  Val loadWeights(Val unit, Val column, int step) const;
  Val stagedAddress(Val staged, Val firstColumn, Val unit, int step) const;
  Val loadInput(Val row, Val unit, int step) const;
  Val accumulate(Val sums, Val weights, Val inputs) const;
  void addUnit(const Tile &tile, Val firstColumn, Val unit, Vals &sums) const;
};

} // namespace rlxc::cpu
