#pragma once

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include "dialects/HirDialect.h.inc"
#include "dialects/HirEnums.h.inc"
#define GET_ATTRDEF_CLASSES
#include "dialects/HirAttributes.h.inc"
#define GET_TYPEDEF_CLASSES
#include "dialects/HirTypes.h.inc"

namespace rlxc::hir {

/// The name of a model's entry point.
inline constexpr llvm::StringLiteral kForward = "forward";

bool isRowTensor(mlir::Type type);
bool isConstantTensor(mlir::Type type);
std::optional<Encoding> encodingOf(mlir::Type type);
/// How many neighbouring inputs share a scale, and so are encoded together; 1 for floats.
int64_t groupSizeOf(Encoding encoding);
inline bool isFloat(Encoding encoding) { return groupSizeOf(encoding) == 1; }

mlir::RankedTensorType rowTensor(mlir::MLIRContext *context, int64_t width);
mlir::RankedTensorType withEncoding(mlir::Type tensor, Encoding encoding);
llvm::ArrayRef<int64_t> shapeOf(mlir::Value tensor);
/// The last dimension of a tensor; 1 for a scalar.
int64_t widthOf(mlir::Value tensor);
int64_t sizeOf(mlir::Value constant);
/// The set of rows that a row tensor is over.
mlir::Value rowsOf(mlir::Value tensor);
/// The narrowest encoding that is known to hold a constant's values exactly.
Encoding storedEncoding(mlir::Value constant);
/// The number, if `value` comes from a `hir.scalar`.
std::optional<float> scalarOf(mlir::Value value);

// NOLINTNEXTLINE(bugprone-crtp-constructor-accessibility): MLIR constructs traits itself.
template <class Op> class Pointwise : public mlir::OpTrait::TraitBase<Op, Pointwise> {};

} // namespace rlxc::hir

#define GET_OP_CLASSES
#include "dialects/HirOps.h.inc"

namespace rlxc::hir {

/// Whether `op` gets a kernel and a schedule of its own.
inline bool isAnchor(mlir::Operation *op) {
  return mlir::isa<MatmulOp, ExpertMatmulOp, AttentionOp>(op);
}

/// Whether a matmul's result chooses experts. Rounding could flip a choice, so it stays in f32.
bool isRouter(mlir::Operation *matmul);

/// Whether `op` depends on the checkpoint alone.
inline bool isConstant(mlir::Operation *op) {
  return op->getNumResults() == 1 && isConstantTensor(op->getResult(0).getType());
}

/// The function that a dispatch runs.
mlir::func::FuncOp kernelOf(DispatchOp dispatch);

/// Registers `hir` and the dialects that its modules use.
void registerDialects(mlir::DialectRegistry &registry);

} // namespace rlxc::hir
