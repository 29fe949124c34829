#pragma once

#include "compiler/codegen/cpu/Kernel.h"

namespace rlxc::cpu {

/// All of a kernel's rows, multiplied by a matrix. The functions are called within the phase.
struct PanelWork {
  const Product &product;
  MatrixLayout matrix;
  /// From one panel to the next.
  int64_t panelBytes;
  int weightsOperand;
  /// The first encoded row, and the bytes from one to the next.
  std::function<Val()> input;
  int64_t inputStride;
  /// Whether abi::Launch::panels can narrow the work.
  bool selectable;
  /// Takes `columns` finished sums of a row, which start at the first column of `panel`. Those of
  /// each part are at `sums(part)`.
  std::function<void(Val row, Val panel, int64_t columns, llvm::function_ref<Val(int part)> sums)>
      finish;
};

/// Adds the phase that does it.
void schedulePanels(Kernel &kernel, const PanelWork &work);

} // namespace rlxc::cpu
