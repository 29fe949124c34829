// A task takes some rows through some panels, and then finishes those sums while they
// are in the cache. With many rows, a task is a band of them and one panel of each part. With few,
// memory is the limit: each thread has a range of panels, and a task reads several distant ones of
// that range side by side, because a core gets more from memory in several streams than in one.

#include "compiler/codegen/cpu/Panels.h"

using namespace rlxc::ir;

namespace rlxc::cpu {
namespace {

/// Each band unpacks the weights again, so rows are split only as far as threads need them to be.
constexpr int64_t kLeastBandRows = 48;
constexpr int64_t kTasksPerThread = 8;

/// A task's blocks are given as places in the list of those to do.
struct Task {
  Val firstRow;
  Val rows;
  Val blocks;
  Val firstPlace;
  Val placeStep;
};

class PanelEmitter {
public:
  PanelEmitter(Kernel &kernel, const PanelWork &work)
      : kernel_(kernel), work_(work), allBlocks_(panelsFor(work.matrix.columns)) {}

  void emit() {
    kernel_.info.streamedOperand = work_.weightsOperand;
    kernel_.phase([&] { return countTasks(); }, [&](Val task) { run(taskAt(task)); });
  }

private:
  Val blocks() const {
    if (!work_.selectable)
      return allBlocks_;
    return select(equal(kernel_.panelCount(), 0), allBlocks_, kernel_.panelCount());
  }

  Val isStreaming() const { return kernel_.rowCount() <= Product::kStreamRows; }

  Val bandRows() const {
    const Val rows = kernel_.rowCount();
    const Val wanted =
        min(ceilDiv(kernel_.threads() * kTasksPerThread, blocks()), rows / kLeastBandRows);
    const Val bands = max(wanted, ceilDiv(rows, kMostBandRows));
    return ceilDiv(rows, bands * Product::kTileRows) * Product::kTileRows;
  }

  Val ranges() const { return min(kernel_.threads(), blocks()); }
  Val tasksPerRange() const { return max(ceilDiv(blocks(), ranges()) / kernel_.streams(), 1); }

  Val countTasks() const {
    return select(isStreaming(), ranges() * tasksPerRange(),
                  ceilDiv(kernel_.rowCount(), bandRows()) * blocks());
  }

  Task taskAt(Val index) const {
    const Val streaming = isStreaming();
    const Val firstRow = select(streaming, 0, index / blocks() * bandRows());
    const Val step = tasksPerRange();
    auto rangeStart = [&](Val range) { return range * blocks() / ranges(); };
    const Val first = rangeStart(index / step) + index % step;
    return {.firstRow = firstRow,
            .rows = min(bandRows(), kernel_.rowCount() - firstRow),
            .blocks = select(streaming, ceilDiv(rangeStart(index / step + 1) - first, step), 1),
            .firstPlace = select(streaming, first, index % blocks()),
            .placeStep = step};
  }

  void run(const Task &task) {
    const auto blockAt = [&](Val index) {
      const Val place = task.firstPlace + index * task.placeStep;
      if (!work_.selectable)
        return place;
      return loop(0, min(kernel_.panelCount(), 1), 1, {place},
                  [&](Val, const Vals &) { return Vals{kernel_.panel(place)}; })[0];
    };
    const auto panelOf = [&](Val block, Val part) {
      return kernel_.operand(work_.weightsOperand) +
             (block * work_.matrix.parts + part) * work_.panelBytes;
    };
    runPanelTask(kernel_, work_.product, work_.matrix,
                 {work_.input() + task.firstRow * work_.inputStride, work_.inputStride, task.rows,
                  isStreaming(), task.blocks, blockAt, panelOf},
                 [&](Val row, Val block, int64_t columns, llvm::function_ref<Val(int)> sums) {
                   work_.finish(task.firstRow + row, block, columns, sums);
                 });
  }

  Kernel &kernel_;
  const PanelWork &work_;
  const int64_t allBlocks_;
};

} // namespace

void runPanelTask(Kernel &kernel, const Product &product, const MatrixLayout &matrix,
                  const PanelTask &task, const Finish &finish) {
  const int64_t partBytes = kMostBandRows * kSumsRowBytes;
  const Val sums = kernel.allocate(matrix.parts * partBytes);
  const Val scratch = kernel.allocate(product.scratchBytes());
  const Val panels = kernel.allocate(2 * rlx::abi::kMostStreams * 8);
  loop(matrix.parts, [&](Val part) {
    loop(task.blocks,
         [&](Val index) { store(panels + index * 8, task.panelOf(task.blockAt(index), part)); });
    const Product::Operands operands{.input = task.input,
                                     .inputStride = task.inputStride,
                                     .rows = task.rows,
                                     .panel = load(panels, ptr),
                                     .units = PanelLayout::of(matrix.encoding).units(matrix.depth),
                                     .sums = sums + part * partBytes,
                                     .scratch = scratch};
    when(
        task.streaming,
        [&] { product.stream(operands, {task.blocks, panels, kernel.prefetchBytes()}); },
        [&] { product.multiply(operands); });
  });

  loop(task.blocks, [&](Val index) {
    const Val block = task.blockAt(index);
    auto finishRows = [&](int64_t columns) {
      loop(task.rows, [&](Val row) {
        finish(row, block, columns, [&](int part) {
          return sums + (index * task.rows + row) * kSumsRowBytes + part * partBytes;
        });
      });
    };
    const int64_t lastColumns = matrix.columns % kPanelColumns;
    if (lastColumns == 0)
      return finishRows(kPanelColumns);
    when(
        block < matrix.columns / kPanelColumns, [&] { finishRows(kPanelColumns); },
        [&] { finishRows(lastColumns); });
  });
}

void schedulePanels(Kernel &kernel, const PanelWork &work) { PanelEmitter(kernel, work).emit(); }

} // namespace rlxc::cpu
