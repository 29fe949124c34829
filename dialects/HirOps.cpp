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
  const bool perColumn = shapeOf(lhs).size() == 2 && shapeOf(rhs) == shapeOf(lhs).drop_front();
  if (lhs.getType() == rhs.getType() || shapeOf(rhs).empty() || perColumn)
    return success();
  return op->emitOpError() << "cannot apply " << rhs.getType() << " to " << lhs.getType();
}

template <class Norm> LogicalResult verifyNorm(Norm op) {
  if (!op.getEpsilon().isFinite() || op.getEpsilon().isNegative())
    return op.emitOpError("epsilon must be finite and not negative");
  return success(succeeded(verifyRank(op, op.getGain(), "gain", 1)) &&
                 succeeded(verifyMultiple(op, op.getInput(), "input", widthOf(op.getGain()))));
}

LogicalResult verifyVector(Operation *op, Value value, StringRef name, int64_t width) {
  return success(succeeded(verifyRank(op, value, name, 1)) &&
                 succeeded(verifyWidth(op, value, name, width)));
}

LogicalResult verifySize(Operation *op, Value constant, StringRef name, int64_t size) {
  if (sizeOf(constant) == size)
    return success();
  return op->emitOpError() << name << " must have " << size << " numbers, not " << sizeOf(constant);
}

bool arePositive(ArrayRef<int64_t> sizes) {
  return llvm::all_of(sizes, [](int64_t size) { return size > 0; });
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

LogicalResult LiteralOp::verify() {
  return verifySize(*this, getResult(), "result", getNumbersAttr().size());
}

LogicalResult PermuteOp::verify() {
  const auto dimensions = llvm::to_vector(llvm::seq<int64_t>(getView().size()));
  if (!arePositive(getView()) || !std::ranges::is_permutation(getOrder(), dimensions))
    return emitOpError("order must name each of the view's dimensions once");
  const int64_t size = ShapedType::getNumElements(getView());
  return success(succeeded(verifySize(*this, getInput(), "input", size)) &&
                 succeeded(verifySize(*this, getResult(), "result", size)));
}

LogicalResult ProductOp::verify() {
  return success(
      succeeded(verifyRank(*this, getLhs(), "lhs", 2)) &&
      succeeded(verifyRank(*this, getRhs(), "rhs", 2)) &&
      succeeded(verifyWidth(*this, getRhs(), "rhs", widthOf(getLhs()))) &&
      succeeded(verifyWidth(*this, getResult(), "result", shapeOf(getRhs())[0])) &&
      succeeded(verifySize(*this, getResult(), "result", shapeOf(getLhs())[0] * widthOf(*this))));
}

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

LogicalResult MinOp::verify() { return verifyBroadcast(*this); }

LogicalResult MaxOp::verify() { return verifyBroadcast(*this); }

LogicalResult ActivationOp::verify() {
  if (getKind() == Activation::Softplus && isRowTensor(getType()))
    return emitOpError("softplus is for constants only");
  return success();
}

LogicalResult SoftcapOp::verify() { return verifyPositive(*this, getCap(), "cap"); }

LogicalResult EmbeddingOp::verify() {
  return success(succeeded(verifyRank(*this, getTable(), "table", 2)) &&
                 succeeded(verifyWidth(*this, getResult(), "result", widthOf(getTable()))));
}

LogicalResult BroadcastOp::verify() {
  return verifyVector(*this, getVector(), "vector", widthOf(getResult()));
}

LogicalResult RmsNormOp::verify() { return verifyNorm(*this); }

LogicalResult LayerNormOp::verify() { return verifyNorm(*this); }

LogicalResult RotationOp::verify() {
  if (getGrid() && getFrequenciesAttr().size() % 2 != 0)
    return emitOpError("a grid needs an even number of frequencies");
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

LogicalResult GatherOp::verify() {
  return verifyMultiple(*this, getResult(), "result", widthOf(getInput()));
}

LogicalResult ConvolveOp::verify() {
  if (getShape().size() != 3 || getWindow().size() != 2 || getStrides().size() != 2 ||
      !arePositive(getShape()) || !arePositive(getWindow()) || !arePositive(getStrides()))
    return emitOpError("needs three positive sizes for its shape, and two for window and strides");
  if (getWindow()[0] > getShape()[0] ||
      getWindow()[1] > getShape()[1] + 2 * static_cast<int64_t>(getPadding()))
    return emitOpError("window must fit in the padded input");
  const int64_t outputs = widthOf(getFilter());
  const int64_t taps = getWindow()[0] * getWindow()[1] * getShape()[2];
  return success(
      succeeded(verifyWidth(*this, getInput(), "input", ShapedType::getNumElements(getShape()))) &&
      succeeded(verifySize(*this, getFilter(), "filter", taps * outputs)) &&
      succeeded(verifyWidth(*this, *this, "result", outputSize(0) * outputSize(1) * outputs)));
}

LogicalResult RouteOp::verify() {
  const int64_t experts = widthOf(getScores());
  const int64_t groups = getGroups();
  const int64_t kept = getKept();
  if (failed(verifyVector(*this, getBias(), "bias", experts)) ||
      failed(verifyVector(*this, getScales(), "scales", experts)) ||
      failed(verifyMultiple(*this, getScores(), "scores", groups)) ||
      failed(verifyMultiple(*this, getResult(), "result", 2)))
    return failure();
  if (kept > groups || (kept < groups && experts / groups < 2))
    return emitOpError("can keep only some of its groups, and only of two experts or more");
  if (widthOf(getResult()) / 2 > experts / groups * kept)
    return emitOpError("chooses more experts than the kept groups have");
  return success();
}

LogicalResult CombineOp::verify() {
  return success(succeeded(verifyMultiple(*this, getRoutes(), "routes", 2)) &&
                 succeeded(verifyWidth(*this, getInput(), "input",
                                       widthOf(getRoutes()) / 2 * widthOf(getResult()))));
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

LogicalResult ExpertMatmulOp::verify() {
  const int64_t experts = getExperts();
  if (failed(verifyRank(*this, getWeight(), "weight", 2)) ||
      failed(verifyMultiple(*this, getRoutes(), "routes", 2)) ||
      (!sharesInput() &&
       failed(verifyWidth(*this, getInput(), "input", chosen() * widthOf(getWeight())))))
    return failure();
  if (const auto encoding = encodingOf(getInput().getType());
      encoding && (encoding != encodingOf(getWeight().getType()) || !sharesInput()))
    return emitOpError("an encoded input must be shared, and have the weight's encoding");
  if (shapeOf(getWeight())[0] % experts != 0)
    return emitOpError("weight must have equally many rows for each expert");
  return verifyWidth(*this, getResult(), "result", shapeOf(getWeight())[0] / experts * chosen());
}

LogicalResult AttentionOp::verify() {
  if (getRelative() && (!getWindow() || getLookAhead() ||
                        shapeOf(getRelative()) !=
                            ArrayRef{static_cast<int64_t>(*getWindow()), widthOf(getQueries())}))
    return emitOpError("relative needs a row for each position of a window, and no look ahead");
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
