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
constexpr int64_t kMostBandRows = 258;

/// A block is one panel of each part. A task's blocks are given as places in the list of those to
/// do.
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
    const MatrixLayout &matrix = work_.matrix;
    const int64_t partBytes = kMostBandRows * kSumsRowBytes;
    const Val sums = kernel_.allocate(matrix.parts * partBytes);
    const Val scratch = kernel_.allocate(work_.product.scratchBytes());
    const Val blocks = kernel_.allocate(2 * rlx::abi::kMostStreams * 8);
    const Val panels = kernel_.allocate(2 * rlx::abi::kMostStreams * 8);
    loop(task.blocks, [&](Val index) {
      const Val place = task.firstPlace + index * task.placeStep;
      store(blocks + index * 8, place);
      if (work_.selectable)
        when(0 < kernel_.panelCount(), [&] { store(blocks + index * 8, kernel_.panel(place)); });
    });

    loop(matrix.parts, [&](Val part) {
      loop(task.blocks, [&](Val index) {
        const Val panel = load(blocks + index * 8, i64) * matrix.parts + part;
        store(panels + index * 8, kernel_.operand(work_.weightsOperand) + panel * work_.panelBytes);
      });
      const Product::Operands operands{.input = work_.input() + task.firstRow * work_.inputStride,
                                       .inputStride = work_.inputStride,
                                       .rows = task.rows,
                                       .panel = load(panels, ptr),
                                       .units =
                                           PanelLayout::of(matrix.encoding).units(matrix.depth),
                                       .sums = sums + part * partBytes,
                                       .scratch = scratch};
      when(
          isStreaming(),
          [&] { work_.product.stream(operands, {task.blocks, panels, kernel_.prefetchBytes()}); },
          [&] { work_.product.multiply(operands); });
    });

    loop(task.blocks, [&](Val index) {
      const Val block = load(blocks + index * 8, i64);
      auto finish = [&](int64_t columns) {
        loop(task.rows, [&](Val row) {
          work_.finish(task.firstRow + row, block, columns, [&](int part) {
            return sums + (index * task.rows + row) * kSumsRowBytes + part * partBytes;
          });
        });
      };
      const int64_t lastColumns = matrix.columns % kPanelColumns;
      if (lastColumns == 0)
        return finish(kPanelColumns);
      when(block < allBlocks_ - 1, [&] { finish(kPanelColumns); }, [&] { finish(lastColumns); });
    });
  }

  Kernel &kernel_;
  const PanelWork &work_;
  const int64_t allBlocks_;
};

} // namespace

void schedulePanels(Kernel &kernel, const PanelWork &work) { PanelEmitter(kernel, work).emit(); }

} // namespace rlxc::cpu
