#include "compiler/codegen/Pointwise.h"

#include "compiler/codegen/Math.h"
#include "dialects/Hir.h"

namespace rlxc::codegen {

static ir::Val emitActivation(hir::Activation kind, ir::Val x) {
  switch (kind) {
  case hir::Activation::Tanh:
    return ir::tanh(x);
  case hir::Activation::Silu:
    return ir::silu(x);
  case hir::Activation::GeluTanh:
    return ir::geluTanh(x);
  case hir::Activation::Gelu:
    return ir::gelu(x);
  case hir::Activation::Relu:
    return ir::max(x, 0.0);
  case hir::Activation::Sigmoid:
    return ir::sigmoid(x);
  case hir::Activation::Softplus:
    break;
  }
  llvm_unreachable("not an activation of rows");
}

ir::Val emitPointwise(mlir::Operation *op, const ir::Vals &operands) {
  if (mlir::isa<hir::AddOp>(op))
    return operands[0] + operands[1];
  if (mlir::isa<hir::MulOp>(op))
    return operands[0] * operands[1];
  if (mlir::isa<hir::MinOp>(op))
    return ir::min(operands[0], operands[1]);
  if (mlir::isa<hir::MaxOp>(op))
    return ir::max(operands[0], operands[1]);
  if (auto softcap = mlir::dyn_cast<hir::SoftcapOp>(op))
    return ir::softcap(operands[0], softcap.getCap().convertToFloat());
  return emitActivation(mlir::cast<hir::ActivationOp>(op).getKind(), operands[0]);
}

} // namespace rlxc::codegen
