// Verifiers and folders.

#include "dialects/Hir.h"

using namespace mlir;

namespace rlxc::hir {
namespace {

LogicalResult verifyRank(Operation *op, Value value, StringRef name, size_t rank) {
  if (shapeOf(value).size() == rank)
    return success();
  return op->emitOpError() << name << " must have rank " << rank;
}

LogicalResult verifyWidth(Operation *op, Value value, StringRef name, int64_t width) {
  if (widthOf(value) == width)
    return success();
  return op->emitOpError() << name << " must be " << width << " wide, not " << widthOf(value);
}

LogicalResult verifyMultiple(Operation *op, Value value, StringRef name, int64_t piece) {
  if (widthOf(value) % piece == 0)
    return success();
  return op->emitOpError() << "width of " << name << " must be a multiple of " << piece;
}

LogicalResult verifyPositive(Operation *op, const APFloat &value, StringRef name) {
  if (value.isFiniteNonZero() && !value.isNegative())
    return success();
  return op->emitOpError() << name << " must be positive and finite";
}

LogicalResult verifyBroadcast(Operation *op) {
  const Value lhs = op->getOperand(0);
  const Value rhs = op->getOperand(1);
  const bool perColumn = isRowTensor(lhs.getType()) && shapeOf(rhs) == shapeOf(lhs).drop_front();
  if (lhs.getType() == rhs.getType() || shapeOf(rhs).empty() || perColumn)
    return success();
  return op->emitOpError() << "cannot apply " << rhs.getType() << " to " << lhs.getType();
}

} // namespace

LogicalResult CacheType::verify(function_ref<InFlightDiagnostic()> emitError, int64_t heads,
                                int64_t headSize, Encoding encoding) {
  if (!hir::isFloat(encoding))
    return emitError() << "a cache must hold floats";
  if (heads <= 0 || headSize <= 0)
    return emitError() << "a cache's head count and head size must be positive";
  return success();
}

LogicalResult ScalarOp::verify() { return verifyRank(*this, getResult(), "result", 0); }

LogicalResult StackOp::verify() {
  if (failed(verifyRank(*this, getResult(), "result", 2)))
    return failure();
  int64_t rows = 0;
  for (const Value part : getParts()) {
    if (failed(verifyRank(*this, part, "each part", 2)) ||
        failed(verifyWidth(*this, part, "each part", widthOf(getResult()))))
      return failure();
    rows += shapeOf(part)[0];
  }
  if (rows != shapeOf(getResult())[0])
    return emitOpError() << "result must have " << rows << " rows";
  return success();
}

LogicalResult AddOp::verify() { return verifyBroadcast(*this); }

LogicalResult MulOp::verify() { return verifyBroadcast(*this); }

OpFoldResult MulOp::fold(FoldAdaptor /*constants*/) {
  return scalarOf(getRhs()) == 1.0F ? getLhs() : OpFoldResult();
}

LogicalResult SoftcapOp::verify() { return verifyPositive(*this, getCap(), "cap"); }

LogicalResult EmbeddingOp::verify() {
  return success(succeeded(verifyRank(*this, getTable(), "table", 2)) &&
                 succeeded(verifyWidth(*this, getResult(), "result", widthOf(getTable()))));
}

LogicalResult RmsNormOp::verify() {
  if (!getEpsilon().isFinite() || getEpsilon().isNegative())
    return emitOpError("epsilon must be finite and not negative");
  return success(succeeded(verifyRank(*this, getGain(), "gain", 1)) &&
                 succeeded(verifyMultiple(*this, getInput(), "input", widthOf(getGain()))));
}

LogicalResult RotationOp::verify() {
  return verifyWidth(*this, getResult(), "result", 2 * getFrequenciesAttr().size());
}

LogicalResult RopeOp::verify() {
  const int64_t headSize = getHeadSize();
  if (widthOf(getRotation()) > headSize)
    return emitOpError("rotation must not be wider than a head");
  return success(succeeded(verifyMultiple(*this, getRotation(), "rotation", 2)) &&
                 succeeded(verifyMultiple(*this, getInput(), "input", headSize)));
}

LogicalResult SliceOp::verify() {
  if (static_cast<int64_t>(getOffset()) > widthOf(getInput()) - widthOf(getResult()))
    return emitOpError("reaches past the input's last column");
  return success();
}

OpFoldResult SliceOp::fold(FoldAdaptor /*constants*/) {
  return getInput().getType() == getType() ? getInput() : OpFoldResult();
}

LogicalResult EncodeOp::verify() {
  if (!encodingOf(getType()))
    return emitOpError("result must have an encoding");
  if (shapeOf(getInput()) != shapeOf(getResult()))
    return emitOpError("must keep the shape");
  return verifyRank(*this, getInput(), "input", 2);
}

LogicalResult CacheOp::verify() {
  return verifyWidth(*this, getKeys(), "keys", getType().getHeads() * getType().getHeadSize());
}

LogicalResult MatmulOp::verify() {
  if (encodingOf(getInput().getType()) != encodingOf(getWeight().getType()))
    return emitOpError("input and weight must have the same encoding");
  return success(succeeded(verifyRank(*this, getWeight(), "weight", 2)) &&
                 succeeded(verifyWidth(*this, getInput(), "input", widthOf(getWeight()))) &&
                 succeeded(verifyWidth(*this, getResult(), "result", shapeOf(getWeight())[0])));
}

LogicalResult AttentionOp::verify() {
  if (getSoftcap() && failed(verifyPositive(*this, *getSoftcap(), "softcap")))
    return failure();
  const CacheType cache = getCache().getType();
  return verifyMultiple(*this, getQueries(), "queries", cache.getHeads() * cache.getHeadSize());
}

LogicalResult DispatchOp::verify() {
  func::FuncOp kernel = kernelOf(*this);
  if (!kernel)
    return emitOpError() << "names no function: " << getKernelAttr();
  if (kernel.getArgumentTypes() != getOperandTypes() || kernel.getResultTypes() != getResultTypes())
    return emitOpError() << "does not match the kernel's type " << kernel.getFunctionType();
  return success();
}

} // namespace rlxc::hir
