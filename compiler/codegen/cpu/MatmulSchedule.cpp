// A task takes some rows through some panels, and then runs the fused ops on those sums while they
// are in the cache. With many rows, a task is a band of them and one panel of each part. With few,
// memory is the limit: each thread has a range of panels, and a task reads several distant ones of
// that range side by side, because a core gets more from memory in several streams than in one.

#include "compiler/codegen/cpu/Region.h"

using namespace rlxc::ir;

namespace rlxc::cpu {
namespace {

/// Each band unpacks the weights again, so rows are split only as far as threads need them to be.
constexpr int64_t kLeastBandRows = 48;
constexpr int64_t kTasksPerThread = 8;
const int64_t kMostBandRows = 258;

/// A block is one panel of each part.
struct Task {
  Val firstRow;
  Val rows;
  Val firstBlock;
  Val blocks;
  /// From one of its blocks to the next.
  Val blockStep;
};

class MatmulEmitter {
public:
  MatmulEmitter(Kernel &kernel, hir::MatmulOp op)
      : kernel_(kernel), op_(op), matrix_(MatrixLayout::readBy(op)),
        product_(kernel.target.product(matrix_.encoding)), blocks_(panelsFor(matrix_.columns)) {}

  void emit() {
    kernel_.info.streamedOperand = kernel_.operandIndex(op_.getWeight());
    kernel_.phase([&] { return countTasks(); }, [&](Val task) { run(taskAt(task)); });
  }

private:
  Val isStreaming() const { return kernel_.rowCount() <= Product::kStreamRows; }

  Val bandRows() const {
    const Val rows = kernel_.rowCount();
    const Val wanted =
        min(ceilDiv(kernel_.threads() * kTasksPerThread, blocks_), rows / kLeastBandRows);
    const Val bands = max(wanted, ceilDiv(rows, kMostBandRows));
    return ceilDiv(rows, bands * Product::kTileRows) * Product::kTileRows;
  }

  Val ranges() const { return min(kernel_.threads(), blocks_); }
  Val tasksPerRange() const { return max(ceilDiv(blocks_, ranges()) / kernel_.streams(), 1); }

  Val countTasks() const {
    return select(isStreaming(), ranges() * tasksPerRange(),
                  ceilDiv(kernel_.rowCount(), bandRows()) * blocks_);
  }

  Task taskAt(Val index) const {
    const Val firstRow = index / blocks_ * bandRows();
    const Val step = tasksPerRange();
    auto rangeStart = [&](Val range) { return range * blocks_ / ranges(); };
    const Val first = rangeStart(index / step) + index % step;
    const Val streams = ceilDiv(rangeStart(index / step + 1) - first, step);
    const Val streaming = isStreaming();
    return {.firstRow = select(streaming, 0, firstRow),
            .rows = min(bandRows(), kernel_.rowCount() - select(streaming, 0, firstRow)),
            .firstBlock = select(streaming, first, index % blocks_),
            .blocks = select(streaming, streams, 1),
            .blockStep = step};
  }

  void run(const Task &task) {
    const Val sums = kernel_.allocate(matrix_.parts * partBytes());
    const Val scratch = kernel_.allocate(product_.scratchBytes());
    const int64_t blockBytes = matrix_.parts * matrix_.panelBytes();
    loop(matrix_.parts, [&](Val part) {
      const Product::Operands operands{
          .input = kernel_.rowAddress(op_.getInput(), task.firstRow),
          .inputStride = kernel_.target.rowBytes(op_.getInput()),
          .rows = task.rows,
          .panel = kernel_.operand(op_.getWeight()) +
                   (task.firstBlock * blockBytes + part * matrix_.panelBytes()),
          .units = PanelLayout::of(matrix_.encoding).units(matrix_.depth),
          .sums = sums + part * partBytes(),
          .scratch = scratch};
      const Product::Streams streams{task.blocks, task.blockStep * blockBytes,
                                     kernel_.prefetchBytes()};
      when(
          isStreaming(), [&] { product_.stream(operands, streams); },
          [&] { product_.multiply(operands); });
    });
    loop(task.blocks, [&](Val index) {
      const Val block = task.firstBlock + index * task.blockStep;
      auto finishRows = [&](int64_t columns) {
        loop(task.rows, [&](Val row) {
          finish(task.firstRow + row, sums + (index * task.rows + row) * kSumsRowBytes,
                 block * kPanelColumns, columns);
        });
      };
      const int64_t lastColumns = matrix_.columns % kPanelColumns;
      if (lastColumns == 0)
        return finishRows(kPanelColumns);
      when(
          block < blocks_ - 1, [&] { finishRows(kPanelColumns); },
          [&] { finishRows(lastColumns); });
    });
  }

  void finish(Val row, Val sums, Val firstColumn, int64_t columns) {
    Region region(kernel_, row);
    region.bind(op_, rowInMemory(sums, firstColumn));
    for (auto slice : kernel_.body().getOps<hir::SliceOp>()) {
      const int64_t part = slice.getOffset() / matrix_.columns;
      region.bind(slice, rowInMemory(sums + part * partBytes(), firstColumn));
    }
    for (const mlir::Value result : kernel_.results())
      region.write(result, firstColumn, columns);
  }

  static int64_t partBytes() { return kMostBandRows * kSumsRowBytes; }

  Kernel &kernel_;
  hir::MatmulOp op_;
  const MatrixLayout matrix_;
  const Product &product_;
  const int64_t blocks_;
};

} // namespace

void scheduleMatmul(Kernel &kernel, hir::MatmulOp matmul) { MatmulEmitter(kernel, matmul).emit(); }

} // namespace rlxc::cpu
