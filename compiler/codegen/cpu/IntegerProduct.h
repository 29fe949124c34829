#pragma once

#include "compiler/codegen/cpu/IntegerInput.h"

namespace rlxc::cpu {

/// Products with panels of any IntegerFormat. A group's products are summed exactly, as integers,
/// and that sum times the two scales is added to the f32 result.
class IntegerProduct final : public Product {
public:
  IntegerProduct(const Machine &machine, hir::Encoding encoding)
      : Product(machine, encoding), format_(IntegerFormat::of(encoding)), input_(machine, format_) {
  }

  int64_t inputUnitBytes() const override { return format_.groupsPerUnit() * input_.groupBytes(); }
  void encodeInput(Val row, Val first, int64_t count, int64_t width,
                   const RowReader &read) const override;
  void decodeInput(Val row, int64_t width, Val out) const override;
  void decodeColumn(Val panel, Val column, int64_t depth, Val out) const override;

private:
  /// One group of some neighbouring columns, as registers of bytes to multiply by and of f32 scales
  /// and bases. Each function takes the index of a vector of columns.
  struct Weights {
    std::function<Val(int vector, int step)> bytes;
    std::function<Val(int vector)> scales;
    std::function<Val(int vector)> bases;
  };

  int64_t blockUnits() const override;
  int64_t stagedUnitBytes() const override;
  bool stagesForRest() const override { return format_.bits < 8; }
  void stage(Val weights, Val units, Val staged) const override;
  void emitTile(const Tile &tile) const override;
  void emitStreams(int rows, const Operands &operands, const Streams &streams) const override;

  /// With `single`, every lane holds the column `firstColumn`, and nothing beyond it is read.
  Weights fromPanel(Val panel, Val group, Val firstColumn, bool single = false) const;
  Weights fromStage(Val staged, Val group, Val firstColumn) const;
  Val stagedAddress(Val staged, Val group, Val firstColumn, int slot, int vector) const;
  int stagedSlots() const { return format_.steps() + (format_.hasBase ? 2 : 1); }

  int chainSteps() const { return input_.chainDepth() / IntegerFormat::kStepDepth; }
  Val accumulate(Val sums, Val bytes, Val inputs) const;
  /// A finished chain's sums, in 32 bits.
  Val widen(Val sums) const;
  /// Adds a group's 32-bit sums, scaled, to the f32 ones at `address`.
  void addScaled(Val address, Val totals, Val scales, Val bases, Val inputGroup) const;
  Vals sumGroup(const Tile &tile, const Weights &weights, llvm::function_ref<Val(int row)> inputOf,
                llvm::function_ref<void(int step)> beforeStep) const;

  const IntegerFormat format_;
  const IntegerInput input_;
};

} // namespace rlxc::cpu
