// Before:  %a = hir.attention %rows, %q, %c          After:  %p = hir.pick %asked, %q
//          %s = hir.add %x, %a                               %a = hir.attention %asked, %p, %c
//          %y = hir.pick %asked, %s                          %r = hir.pick %asked, %x
//                                                            %y = hir.add %r, %a
//
// Narrowing starts at the anchors that no cache depends on. The cheap ops before them stay on all
// rows, where they share a kernel with the cache's. Each user gets a pick of its own to fuse with.

#include "passes/Forward.h"
#include "passes/Passes.h"

using namespace mlir;

namespace rlxc::passes {
namespace {

/// The ops whose rows must stay: those that a cache, a gather or the result needs without a pick
/// between.
DenseSet<Operation *> findFixed(Block &body, Value asked) {
  DenseSet<Operation *> fixed;
  const auto needsEveryRow = [&](Operation *user) {
    auto pick = dyn_cast<hir::PickOp>(user);
    return fixed.contains(user) && !(pick && pick.getRows() == asked);
  };
  for (Operation &op : llvm::reverse(body))
    if (isa<hir::CacheOp, hir::GatherOp, hir::DispatchOp, func::ReturnOp>(op) ||
        llvm::any_of(op.getUsers(), needsEveryRow))
      fixed.insert(&op);
  return fixed;
}

void narrow(Operation *op, Value asked, DenseSet<Value> &narrowed) {
  OpBuilder builder(op);
  for (OpOperand &operand : op->getOpOperands()) {
    const Value value = operand.get();
    if (isa<hir::RowsType>(value.getType()))
      operand.set(asked);
    else if (hir::isRowTensor(value.getType()) && !narrowed.contains(value))
      operand.set(hir::PickOp::create(builder, op->getLoc(), value.getType(), asked, value));
  }
  narrowed.insert(op->getResult(0));
}

struct NarrowRows : ForwardPass<NarrowRows> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(NarrowRows)

  StringRef getArgument() const override { return "narrow-rows"; }
  StringRef getDescription() const override { return "Compute only the rows that are asked for"; }

  static void rewrite(Block &body) {
    if (body.getNumArguments() != 2)
      return;
    const Value asked = body.getArgument(1);
    const DenseSet<Operation *> fixed = findFixed(body, asked);
    DenseSet<Value> narrowed;
    for (Operation &op : body) {
      const bool follows =
          llvm::any_of(op.getOperands(), [&](Value operand) { return narrowed.contains(operand); });
      if (auto pick = dyn_cast<hir::PickOp>(op); pick && follows)
        pick.replaceAllUsesWith(Value(pick.getInput()));
      else if (!fixed.contains(&op) && (follows || hir::isAnchor(&op)))
        narrow(&op, asked, narrowed);
    }
  }
};

} // namespace

std::unique_ptr<Pass> createNarrowRows() { return std::make_unique<NarrowRows>(); }

} // namespace rlxc::passes
