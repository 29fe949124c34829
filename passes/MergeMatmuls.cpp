// Before:  %g = hir.matmul %x, %gate          After:  %w = hir.stack %gate, %up
//          %u = hir.matmul %x, %up                    %m = hir.matmul %x, %w
//                                                     %g = hir.slice %m at 0
//                                                     %u = hir.slice %m at (width of %g)
//
// Weights that are stored differently stay apart, so that each can keep its encoding, and so does a
// router's.

#include "passes/Forward.h"
#include "passes/Passes.h"

#include "llvm/ADT/MapVector.h"

using namespace mlir;

namespace rlxc::passes {
namespace {

/// Matmuls in program order, by their input and how their weight is stored.
using Groups = llvm::MapVector<std::pair<Value, hir::Encoding>, SmallVector<hir::MatmulOp, 3>>;

Groups findGroups(Block &body) {
  Groups groups;
  for (hir::MatmulOp matmul : body.getOps<hir::MatmulOp>())
    if (isa_and_present<hir::WeightOp, hir::PermuteOp>(matmul.getWeight().getDefiningOp()) &&
        !hir::isRouter(matmul))
      groups[{matmul.getInput(), hir::storedEncoding(matmul.getWeight())}].push_back(matmul);
  return groups;
}

/// Moves a constant, and those that it is made of, before `first`.
void hoist(Value constant, Operation *first, DenseSet<Operation *> &above) {
  Operation *op = constant.getDefiningOp();
  if (!above.insert(op).second)
    return;
  for (const Value operand : op->getOperands())
    hoist(operand, first, above);
  op->moveBefore(first);
}

/// `above` holds the ops that come before the first of the matmuls.
void merge(ArrayRef<hir::MatmulOp> matmuls, DenseSet<Operation *> &above) {
  hir::MatmulOp first = matmuls.front();
  SmallVector<Value> weights;
  int64_t width = 0;
  for (hir::MatmulOp matmul : matmuls) {
    weights.push_back(matmul.getWeight());
    width += hir::widthOf(matmul);
    hoist(weights.back(), first, above);
  }

  OpBuilder builder(first);
  const Value input = first.getInput();
  const auto type = RankedTensorType::get({width, hir::widthOf(input)}, builder.getF32Type());
  const Value stack = hir::StackOp::create(builder, first.getLoc(), type, weights);
  const Value merged = hir::MatmulOp::create(
      builder, first.getLoc(), hir::rowTensor(builder.getContext(), width), input, stack);

  int64_t offset = 0;
  for (hir::MatmulOp matmul : matmuls) {
    builder.setInsertionPoint(matmul);
    const Value slice =
        hir::SliceOp::create(builder, matmul.getLoc(), matmul.getType(), merged, offset);
    matmul.replaceAllUsesWith(slice);
    offset += hir::widthOf(slice);
  }
}

struct MergeMatmuls : ForwardPass<MergeMatmuls> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(MergeMatmuls)

  StringRef getArgument() const override { return "merge-matmuls"; }
  StringRef getDescription() const override { return "Merge matmuls that share an input"; }

  static void rewrite(Block &body) {
    // Asking MLIR for the order of two ops would renumber the block after each merge.
    DenseSet<Operation *> above;
    Block::iterator next = body.begin();
    for (auto &[key, matmuls] : findGroups(body)) {
      for (; &*next != matmuls.front(); ++next)
        above.insert(&*next);
      if (matmuls.size() > 1)
        merge(matmuls, above);
    }
  }
};

} // namespace

std::unique_ptr<Pass> createMergeMatmuls() { return std::make_unique<MergeMatmuls>(); }

} // namespace rlxc::passes
