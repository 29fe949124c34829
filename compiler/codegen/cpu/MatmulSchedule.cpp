// A task takes a band of rows through one panel of each part, and then runs the fused ops on those
// sums while they are in the cache.

#include "compiler/codegen/cpu/Region.h"

using namespace rlxc::ir;

namespace rlxc::cpu {
namespace {

/// Each band unpacks the weights again, so rows are split only as far as threads need them to be.
constexpr int64_t kLeastBandRows = 48;
constexpr int64_t kTasksPerThread = 8;
const int64_t kMostBandRows = 258;

Val bandRows(const Kernel &kernel, int64_t columnTasks) {
  const Val rows = kernel.rowCount();
  const Val wanted =
      min(ceilDiv(kernel.threads() * kTasksPerThread, columnTasks), rows / kLeastBandRows);
  const Val bands = max(wanted, ceilDiv(rows, kMostBandRows));
  return ceilDiv(rows, bands * Product::kTileRows) * Product::kTileRows;
}

} // namespace

void scheduleMatmul(Kernel &kernel, hir::MatmulOp matmul) {
  const MatrixLayout matrix = MatrixLayout::readBy(matmul);
  const Product &product = kernel.target.product(matrix.encoding);
  const int64_t columnTasks = panelsFor(matrix.columns);
  const int64_t partBytes = kMostBandRows * kSumsRowBytes;
  kernel.info.streamedOperand = kernel.operandIndex(matmul.getWeight());

  auto finishRow = [&](Val row, Val sums, Val firstColumn, int64_t columns) {
    Region region(kernel, row);
    region.bind(matmul, rowInMemory(sums, firstColumn));
    for (auto slice : kernel.body().getOps<hir::SliceOp>())
      region.bind(slice,
                  rowInMemory(sums + slice.getOffset() / matrix.columns * partBytes, firstColumn));
    for (const mlir::Value result : kernel.results())
      region.write(result, firstColumn, columns);
  };

  auto run = [&](Val task) {
    const Val sums = kernel.allocate(matrix.parts * partBytes);
    const Val scratch = kernel.allocate(product.scratchBytes());
    const Val band = bandRows(kernel, columnTasks);
    const Val firstRow = task / columnTasks * band;
    const Val rows = min(band, kernel.rowCount() - firstRow);
    const Val columnTask = task % columnTasks;
    loop(matrix.parts, [&](Val part) {
      const Val panel = columnTask * matrix.parts + part;
      product.multiply({.input = kernel.rowAddress(matmul.getInput(), firstRow),
                        .inputStride = kernel.target.rowBytes(matmul.getInput()),
                        .rows = rows,
                        .panel = kernel.operand(matmul.getWeight()) + panel * matrix.panelBytes(),
                        .units = PanelLayout::of(matrix.encoding).units(matrix.depth),
                        .sums = sums + part * partBytes,
                        .scratch = scratch});
    });
    auto finish = [&](int64_t columns) {
      loop(rows, [&](Val row) {
        finishRow(firstRow + row, sums + row * kSumsRowBytes, columnTask * kPanelColumns, columns);
      });
    };
    const int64_t lastColumns = matrix.columns % kPanelColumns;
    if (lastColumns == 0)
      return finish(kPanelColumns);
    when(
        columnTask < columnTasks - 1, [&] { finish(kPanelColumns); }, [&] { finish(lastColumns); });
  };

  kernel.phase(
      [&] { return ceilDiv(kernel.rowCount(), bandRows(kernel, columnTasks)) * columnTasks; }, run);
}

} // namespace rlxc::cpu
