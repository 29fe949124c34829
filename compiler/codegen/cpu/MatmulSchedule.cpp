#include "compiler/codegen/cpu/Panels.h"
#include "compiler/codegen/cpu/Region.h"

namespace rlxc::cpu {

void scheduleMatmul(Kernel &kernel, hir::MatmulOp matmul, bool selectable) {
  const MatrixLayout matrix = MatrixLayout::readBy(matmul);
  auto runFusedOps = [&](Val row, Val panel, int64_t columns, llvm::function_ref<Val(int)> sums) {
    const Val first = panel * kPanelColumns;
    Region region(kernel, row);
    region.bind(matmul, rowInMemory(sums(0), first));
    for (auto slice : kernel.body().getOps<hir::SliceOp>())
      region.bind(slice, rowInMemory(sums(slice.getOffset() / matrix.columns), first));
    for (const mlir::Value result : kernel.results())
      region.write(result, first, columns);
  };
  schedulePanels(kernel, {.product = kernel.target.product(matrix.encoding),
                          .matrix = matrix,
                          .panelBytes = matrix.panelBytes(),
                          .weightsOperand = kernel.operandIndex(matmul.getWeight()),
                          .input = [&] { return kernel.operand(matmul.getInput()); },
                          .inputStride = kernel.target.rowBytes(matmul.getInput()),
                          .selectable = selectable,
                          .finish = runFusedOps});
}

} // namespace rlxc::cpu
