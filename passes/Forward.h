#pragma once

#include "dialects/Hir.h"

#include "mlir/Pass/Pass.h"

namespace rlxc::passes {

/// Erases the ops whose results nothing needs. Every op of `hir` is pure.
inline void eraseDeadOps(mlir::Block &body) {
  for (mlir::Operation &op : llvm::make_early_inc_range(llvm::reverse(body)))
    if (mlir::isOpTriviallyDead(&op))
      op.erase();
}

/// A pass whose `rewrite(Block &)` gets the body of `@forward`. Dead ops are erased before, so
/// that they count as no one's users, and again after.
template <class Derived>
// NOLINTNEXTLINE(bugprone-crtp-constructor-accessibility): MLIR copies passes itself.
struct ForwardPass : mlir::PassWrapper<Derived, mlir::OperationPass<mlir::ModuleOp>> {
  void runOnOperation() override {
    mlir::ModuleOp module = this->getOperation();
    auto forward = module.lookupSymbol<mlir::func::FuncOp>(hir::kForward);
    if (!forward || forward.empty())
      return;
    eraseDeadOps(forward.front());
    Derived::rewrite(forward.front());
    eraseDeadOps(forward.front());
  }
};

} // namespace rlxc::passes
