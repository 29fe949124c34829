#include "compiler/codegen/cpu/RowOps.h"

#include "compiler/codegen/Math.h"

using namespace rlxc::ir;

namespace rlxc::cpu {
namespace {

/// Writes `count` numbers to `out`, which are zeros if `absent`.
void copyOrClear(const Kernel &kernel, Val absent, const RowReader &read, int64_t count, Val out) {
  auto write = [&](const RowReader &from) {
    forEachVector(count, kernel.lanes(),
                  [&](Val offset, int lanes) { store(out + offset * 4, from(offset, lanes)); });
  };
  when(
      absent, [&] { write([](Val, int lanes) { return splat(0.0, f32[lanes]); }); },
      [&] { write(read); });
}

template <class Norm> void normalize(const RowTask &task, Norm op, bool centre) {
  const auto &[kernel, row, region, out] = task;
  const int64_t size = hir::widthOf(op.getGain());
  const RowReader gain = region.reader(op.getGain());
  const int wide = 2 * kernel.lanes(); // Two chains of sums hide each other's latency.
  loop(0, hir::widthOf(op), size, [&](Val first) {
    RowReader input = region.reader(op.getInput());
    auto keep = [&](Val offset, int lanes) {
      const Val x = input(first + offset, lanes);
      store(out + (first + offset) * 4, x);
      return lanesOf(x, 0, wide);
    };
    auto meanOf = [&](llvm::function_ref<Val(Val, Val, int)> add) {
      return sumOver(size, wide, add) / static_cast<float>(size);
    };
    if (centre) {
      const Val mean =
          meanOf([&](Val sums, Val offset, int lanes) { return sums + keep(offset, lanes); });
      input = [=](Val column, int lanes) { return rowInMemory(out)(column, lanes) - mean; };
    }
    const Val square = meanOf([&](Val sums, Val offset, int lanes) {
      const Val x = keep(offset, lanes);
      return mulAdd(x, x, sums);
    });
    const Val scale = 1.0 / sqrt(square + op.getEpsilon().convertToFloat());
    forEachVector(size, kernel.lanes(), [&](Val offset, int lanes) {
      const Val address = out + (first + offset) * 4;
      store(address, load(address, f32[lanes]) * scale * gain(offset, lanes));
    });
  });
}

} // namespace

void compute(const RowTask &task, hir::EmbeddingOp op) {
  const auto &[kernel, row, region, out] = task;
  const MatrixLayout matrix = MatrixLayout::readBy(op);
  Val entry = kernel.row(row).token();
  if (op.getIndex() != hir::Index::Token) {
    const Val place =
        op.getIndex() == hir::Index::X ? kernel.given(row).x() : kernel.given(row).y();
    entry = min(max(convert(place, i64), 0), hir::shapeOf(op.getTable())[0] - 1);
  }
  const int64_t pieces = hir::widthOf(op) / matrix.depth;
  loop(pieces, [&](Val piece) {
    const Val column = entry * pieces + piece;
    const Val panel = kernel.operand(op.getTable()) + column / kPanelColumns * matrix.panelBytes();
    kernel.target.product(matrix.encoding)
        .decodeColumn(panel, column % kPanelColumns, matrix.depth, out + piece * matrix.depth * 4);
  });
}

void compute(const RowTask &task, hir::InputOp op) {
  const Given given = task.kernel.given(task.row);
  copyOrClear(task.kernel, given.isAbsent(), rowInMemory(given.values()), hir::widthOf(op),
              task.out);
}

void compute(const RowTask &task, hir::RmsNormOp op) { normalize(task, op, /*centre=*/false); }

void compute(const RowTask &task, hir::LayerNormOp op) { normalize(task, op, /*centre=*/true); }

void compute(const RowTask &task, hir::RotationOp op) {
  const auto &[kernel, row, region, out] = task;
  const int64_t count = op.getFrequencies().size();
  const RowReader frequencies = rowInMemory(table(op.getFrequencies()));
  const Vals places = op.getGrid() ? Vals{kernel.given(row).x(), kernel.given(row).y()}
                                   : Vals{kernel.row(row).position()};
  const int64_t share = count / std::ssize(places);
  for (int64_t axis = 0; axis < std::ssize(places); ++axis)
    forEachVector(share, kernel.lanes(), [&](Val offset, int lanes) {
      const Val column = offset + axis * share;
      const CosSin turn = cosSin(convert(places[axis], f32) * frequencies(column, lanes));
      store(out + column * 4, turn.cos);
      store(out + (column + count) * 4, turn.sin);
    });
}

void compute(const RowTask &task, hir::RopeOp op) {
  const auto &[kernel, row, region, out] = task;
  const int64_t half = hir::widthOf(op.getRotation()) / 2;
  const int64_t headSize = op.getHeadSize();
  const RowReader input = region.reader(op.getInput());
  const RowReader rotation = region.reader(op.getRotation());
  loop(0, hir::widthOf(op), headSize, [&](Val head) {
    forEachVector(half, kernel.lanes(), [&](Val offset, int lanes) {
      const Val x = input(head + offset, lanes);
      const Val y = input(head + offset + half, lanes);
      const Val cos = rotation(offset, lanes);
      const Val sin = rotation(offset + half, lanes);
      store(out + (head + offset) * 4, x * cos - y * sin);
      store(out + (head + offset + half) * 4, y * cos + x * sin);
    });
    forEachVector(headSize - 2 * half, kernel.lanes(), [&](Val offset, int lanes) {
      const Val column = head + offset + 2 * half;
      store(out + column * 4, input(column, lanes));
    });
  });
}

void compute(const RowTask &task, hir::GatherOp op) {
  const auto &[kernel, index, region, out] = task;
  const int64_t width = hir::widthOf(op.getInput());
  const Row row = kernel.row(index);
  loop(hir::widthOf(op) / width, [&](Val piece) {
    // An encoder's sequence is one span, whose rows are all in the step, in order.
    const Val distance = piece + op.getFrom();
    const Val position = row.position() + distance;
    copyOrClear(kernel, (position < 0) | (row.spanEnd() <= position),
                rowInMemory(kernel.rowAddress(op.getInput(), row.source() + distance)), width,
                out + piece * width * 4);
  });
}

void compute(const RowTask &task, hir::ConvolveOp op) {
  const auto &[kernel, row, region, out] = task;
  const int64_t channels = op.getShape()[2];
  const int64_t line = op.getShape()[1] * channels;
  const int64_t margin = op.getPadding() * channels;
  const int64_t paddedLine = line + 2 * margin;
  const Val padded = kernel.allocate(op.getShape()[0] * paddedLine * 4);
  const RowReader input = region.reader(op.getInput());
  loop(op.getShape()[0], [&](Val y) {
    const Val start = padded + y * paddedLine * 4;
    forEachVector(margin, kernel.lanes(), [&](Val offset, int lanes) {
      store(start + offset * 4, splat(0.0, f32[lanes]));
      store(start + (offset + margin + line) * 4, splat(0.0, f32[lanes]));
    });
    forEachVector(line, kernel.lanes(), [&](Val offset, int lanes) {
      store(start + (offset + margin) * 4, input(y * line + offset, lanes));
    });
  });

  // On each line, the numbers under the window are neighbours.
  const int64_t run = op.getWindow()[1] * channels;
  const int64_t outputs = hir::widthOf(op.getFilter());
  const RowReader filter = region.reader(op.getFilter());
  loop(op.outputSize(0) * op.outputSize(1), [&](Val place) {
    const Val corner = place / op.outputSize(1) * (op.getStrides()[0] * paddedLine) +
                       place % op.outputSize(1) * (op.getStrides()[1] * channels);
    forEachVector(outputs, 4 * kernel.lanes(), [&](Val output, int lanes) {
      auto addLine = [&](Val y, const Vals &before) {
        return loop(0, run, 1, before, [&](Val tap, const Vals &sums) {
          const Val x = load(padded + (corner + y * paddedLine + tap) * 4, f32);
          return Vals{mulAdd(filter((y * run + tap) * outputs + output, lanes), x, sums[0])};
        });
      };
      store(out + (place * outputs + output) * 4,
            loop(0, op.getWindow()[0], 1, {splat(0.0, f32[lanes])}, addLine)[0]);
    });
  });
}

} // namespace rlxc::cpu
