#pragma once

#include "compiler/codegen/cpu/Kernel.h"

namespace rlxc::cpu {

/// The most rows in a PanelTask.
inline constexpr int64_t kMostBandRows = 258;

/// Some encoded rows, multiplied by some blocks of a matrix. A block is one panel of each part.
struct PanelTask {
  Val input;
  Val inputStride;
  Val rows;
  /// Whether the rows are few enough for Product::stream(). If not, there is one block.
  Val streaming;
  Val blocks;
  std::function<Val(Val index)> blockAt;
  std::function<Val(Val block, Val part)> panelOf;
};

/// Takes `columns` finished sums of a row, which start at the first column of `block`. Those of
/// each part are at `sums(part)`.
using Finish = std::function<void(Val row, Val block, int64_t columns,
                                  llvm::function_ref<Val(int part)> sums)>;

/// Does a task within a phase. `finish` counts rows from the task's first.
void runPanelTask(Kernel &kernel, const Product &product, const MatrixLayout &matrix,
                  const PanelTask &task, const Finish &finish);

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
  Finish finish;
};

/// Adds the phase that does it.
void schedulePanels(Kernel &kernel, const PanelWork &work);

} // namespace rlxc::cpu
