// A kernel without an anchor takes one row at a time through all of its ops. Those that are not
// pointwise leave their results in scratch memory, which stays in the L1 cache.

#include "compiler/codegen/Math.h"
#include "compiler/codegen/cpu/FloatProduct.h"
#include "compiler/codegen/cpu/Region.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace rlxc::ir;
using rlx::abi::kPagePositions;

namespace rlxc::cpu {
namespace {

/// Sixteen positions of a key share a cache line, which two threads should not both write.
constexpr int64_t kMostTaskRows = 16;

class RowEmitter {
public:
  RowEmitter(Kernel &kernel, Val row) : kernel_(kernel), row_(row), region_(kernel, row) {}

  void emit() {
    for (mlir::Operation &op : kernel_.body())
      llvm::TypeSwitch<mlir::Operation *>(&op)
          .Case<hir::EmbeddingOp, hir::RmsNormOp, hir::RotationOp, hir::RopeOp>([&](auto typed) {
            const Val out = kernel_.allocate(llvm::alignTo(hir::widthOf(typed), 256) * 4);
            compute(typed, out);
            region_.bind(typed, rowInMemory(out));
          })
          .Case([&](hir::CacheOp cache) { append(cache); });
    for (const mlir::Value result : kernel_.results())
      if (hir::isRowTensor(result.getType()))
        region_.write(result, 0, hir::widthOf(result));
  }

private:
  void compute(hir::EmbeddingOp op, Val out) {
    const MatrixLayout matrix = MatrixLayout::readBy(op);
    const Val token = kernel_.row(row_).token();
    const Val panel = kernel_.operand(op.getTable()) + token / kPanelColumns * matrix.panelBytes();
    kernel_.target.product(matrix.encoding)
        .decodeColumn(panel, token % kPanelColumns, matrix.depth, out);
  }

  void compute(hir::RmsNormOp op, Val out) {
    const int64_t size = hir::widthOf(op.getGain());
    const RowReader input = region_.reader(op.getInput());
    const RowReader gain = region_.reader(op.getGain());
    const int wide = 2 * kernel_.lanes(); // Two chains of sums hide each other's latency.
    loop(0, hir::widthOf(op), size, [&](Val first) {
      auto addSquares = [&](Val sum, Val offset, int lanes) {
        const Val x = input(first + offset, lanes);
        store(out + (first + offset) * 4, x);
        return mulAdd(lanesOf(x, 0, wide), lanesOf(x, 0, wide), sum);
      };
      const int64_t whole = size / wide * wide;
      Val squares = loop(0, whole, wide, {splat(0.0, f32[wide])}, [&](Val offset, const Vals &sum) {
        return Vals{addSquares(sum[0], offset, wide)};
      })[0];
      if (whole < size)
        squares = addSquares(squares, whole, size - whole);
      const Val mean = reduce(squares, std::plus<>()) / static_cast<float>(size);
      const Val scale = 1.0 / sqrt(mean + op.getEpsilon().convertToFloat());
      forEachVector(size, kernel_.lanes(), [&](Val offset, int lanes) {
        const Val address = out + (first + offset) * 4;
        store(address, load(address, f32[lanes]) * scale * gain(offset, lanes));
      });
    });
  }

  void compute(hir::RotationOp op, Val out) {
    const int64_t count = op.getFrequencies().size();
    const RowReader frequencies = rowInMemory(table(op.getFrequencies()));
    const Val position = convert(kernel_.row(row_).position(), f32);
    forEachVector(count, kernel_.lanes(), [&](Val offset, int lanes) {
      const CosSin turn = cosSin(position * frequencies(offset, lanes));
      store(out + offset * 4, turn.cos);
      store(out + (offset + count) * 4, turn.sin);
    });
  }

  void compute(hir::RopeOp op, Val out) {
    const int64_t half = hir::widthOf(op.getRotation()) / 2;
    const int64_t headSize = op.getHeadSize();
    const RowReader input = region_.reader(op.getInput());
    const RowReader rotation = region_.reader(op.getRotation());
    loop(0, hir::widthOf(op), headSize, [&](Val head) {
      forEachVector(half, kernel_.lanes(), [&](Val offset, int lanes) {
        const Val x = input(head + offset, lanes);
        const Val y = input(head + offset + half, lanes);
        const Val cos = rotation(offset, lanes);
        const Val sin = rotation(offset + half, lanes);
        store(out + (head + offset) * 4, x * cos - y * sin);
        store(out + (head + offset + half) * 4, y * cos + x * sin);
      });
      forEachVector(headSize - 2 * half, kernel_.lanes(), [&](Val offset, int lanes) {
        const Val column = head + offset + 2 * half;
        store(out + column * 4, input(column, lanes));
      });
    });
  }

  void append(hir::CacheOp op) {
    const hir::CacheType type = op.getType();
    const CacheLayout layout(type);
    const Row row = kernel_.row(row_);
    const Val page = kernel_.cachePage(op, row.sequence(), row.position() / kPagePositions);
    const Val slot = row.position() % kPagePositions;
    const Val keys = page + slot / kPanelColumns * layout.keyPanelBytes +
                     layout.panel.floatOffset<Val>(0, slot % kPanelColumns);
    const Val values = page + layout.valuesOffset + layout.panel.floatOffset<Val>(slot, 0);
    loop(type.getHeads(), [&](Val head) {
      forEachVector(type.getHeadSize(), kernel_.lanes(), [&](Val offset, int lanes) {
        auto narrowed = [&](mlir::Value rows) {
          const Val numbers = region_.reader(rows)(head * type.getHeadSize() + offset, lanes);
          return narrowFloats(numbers, type.getEncoding());
        };
        // A vector starts on a whole unit of the keys, and lies within one panel of the values.
        const Val key = keys + head * layout.headBytes + layout.panel.floatOffset<Val>(offset, 0);
        const Val value = values + head * layout.headBytes +
                          offset / kPanelColumns * layout.valuePanelBytes +
                          layout.panel.floatOffset<Val>(0, offset % kPanelColumns);
        const Val keyNumbers = narrowed(op.getKeys());
        const Val valueNumbers = narrowed(op.getValues());
        for (int index = 0; index < lanes; ++index)
          store(key + layout.panel.floatOffset(index, 0), lane(keyNumbers, index));
        for (int index = 0; index < lanes; ++index)
          store(value + layout.panel.floatOffset(0, index), lane(valueNumbers, index));
      });
    });
  }

  Kernel &kernel_;
  Val row_;
  Region region_;
};

} // namespace

void scheduleRows(Kernel &kernel) {
  auto taskRows = [&] { return min(ceilDiv(kernel.rowCount(), kernel.threads()), kMostTaskRows); };
  kernel.phase([&] { return ceilDiv(kernel.rowCount(), taskRows()); },
               [&](Val task) {
                 const Val first = task * taskRows();
                 loop(first, min(first + taskRows(), kernel.rowCount()), 1,
                      [&](Val row) { RowEmitter(kernel, row).emit(); });
               });
}

} // namespace rlxc::cpu
