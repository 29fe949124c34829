// A kernel without an anchor takes one row at a time through all of its ops. Those that are not
// pointwise leave their results in scratch memory, which stays in the L1 cache.

#include "compiler/codegen/cpu/FloatProduct.h"
#include "compiler/codegen/cpu/RowOps.h"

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
          .Case<hir::EmbeddingOp, hir::InputOp, hir::RmsNormOp, hir::LayerNormOp, hir::RotationOp,
                hir::RopeOp, hir::GatherOp, hir::ConvolveOp, hir::RouteOp, hir::CombineOp>(
              [&](auto typed) {
                const Val out = kernel_.allocate(llvm::alignTo(hir::widthOf(typed), 256) * 4);
                compute({kernel_, row_, region_, out}, typed);
                region_.bind(typed, rowInMemory(out));
              })
          .Case([&](hir::CacheOp cache) { append(cache); });
    for (const mlir::Value result : kernel_.results())
      if (hir::isRowTensor(result.getType()))
        region_.write(result, 0, hir::widthOf(result));
  }

private:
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
