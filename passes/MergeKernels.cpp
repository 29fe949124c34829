// Before:  hir.dispatch @matmul[%rows] (%x, %w0)     After:  hir.dispatch @matmul[%rows] (%x, %w0)
//          hir.dispatch @matmul_1[%rows] (%y, %w1)           hir.dispatch @matmul[%rows] (%y, %w1)
//
// Weights and caches are a kernel's arguments, so equal layers have equal kernels.

#include "passes/Passes.h"

#include "mlir/Pass/Pass.h"

using namespace mlir;

namespace rlxc::passes {
namespace {

bool areEqual(func::FuncOp a, func::FuncOp b) {
  return a.getFunctionType() == b.getFunctionType() &&
         OperationEquivalence::isRegionEquivalentTo(&a.getBody(), &b.getBody(),
                                                    OperationEquivalence::IgnoreLocations);
}

struct MergeKernels : PassWrapper<MergeKernels, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(MergeKernels)

  StringRef getArgument() const override { return "merge-kernels"; }
  StringRef getDescription() const override { return "Keep one of each set of equal kernels"; }

  void runOnOperation() override {
    SmallVector<func::FuncOp> kept;
    DenseMap<StringAttr, StringAttr> replacements;
    for (auto kernel : llvm::make_early_inc_range(getOperation().getOps<func::FuncOp>())) {
      if (kernel.isPublic())
        continue;
      auto *twin = llvm::find_if(kept, [&](func::FuncOp other) { return areEqual(kernel, other); });
      if (twin == kept.end()) {
        kept.push_back(kernel);
        continue;
      }
      replacements[kernel.getNameAttr()] = twin->getNameAttr();
      kernel.erase();
    }
    getOperation().walk([&](hir::DispatchOp dispatch) {
      if (const StringAttr twin = replacements.lookup(dispatch.getKernelAttr().getAttr()))
        dispatch.setKernel(twin);
    });
  }
};

} // namespace

std::unique_ptr<Pass> createMergeKernels() { return std::make_unique<MergeKernels>(); }

} // namespace rlxc::passes
