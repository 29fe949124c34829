#include "dialects/Hir.h"

#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

#include "dialects/HirDialect.cpp.inc"
#include "dialects/HirEnums.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "dialects/HirAttributes.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "dialects/HirTypes.cpp.inc"
#define GET_OP_CLASSES
#include "dialects/HirOps.cpp.inc"

using namespace mlir;

namespace rlxc::hir {

void HirDialect::initialize() {
  addAttributes<EncodingAttr>();
  addTypes<RowsType, CacheType>();
  addOperations<
#define GET_OP_LIST
#include "dialects/HirOps.cpp.inc" // NOLINT(readability-duplicate-include)
      >();
}

void registerDialects(DialectRegistry &registry) {
  registry.insert<HirDialect, func::FuncDialect>();
}

static RankedTensorType asHirTensor(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  const bool valid = tensor && tensor.getElementType().isF32() && tensor.getRank() <= 2 &&
                     !llvm::is_contained(tensor.getShape(), 0) &&
                     (!tensor.getEncoding() || isa<EncodingAttr>(tensor.getEncoding()));
  return valid ? tensor : nullptr;
}

bool isRowTensor(Type type) {
  const RankedTensorType tensor = asHirTensor(type);
  return tensor && tensor.getRank() == 2 && tensor.isDynamicDim(0) && !tensor.isDynamicDim(1);
}

bool isConstantTensor(Type type) {
  const RankedTensorType tensor = asHirTensor(type);
  return tensor && tensor.hasStaticShape();
}

std::optional<Encoding> encodingOf(Type type) {
  const RankedTensorType tensor = asHirTensor(type);
  if (!tensor || !tensor.getEncoding())
    return std::nullopt;
  return cast<EncodingAttr>(tensor.getEncoding()).getValue();
}

int64_t groupSizeOf(Encoding encoding) {
  using enum Encoding;
  if (llvm::is_contained({F32, F16, BF16}, encoding))
    return 1;
  if (llvm::is_contained({Q8, Q6, Q4}, encoding))
    return 64;
  return encoding == Q6_K ? 16 : 32;
}

RankedTensorType rowTensor(MLIRContext *context, int64_t width) {
  return RankedTensorType::get({ShapedType::kDynamic, width}, Float32Type::get(context));
}

RankedTensorType withEncoding(Type tensor, Encoding encoding) {
  return cast<RankedTensorType>(tensor).cloneWithEncoding(
      EncodingAttr::get(tensor.getContext(), encoding));
}

ArrayRef<int64_t> shapeOf(Value tensor) {
  return cast<RankedTensorType>(tensor.getType()).getShape();
}

int64_t widthOf(Value tensor) { return shapeOf(tensor).empty() ? 1 : shapeOf(tensor).back(); }

int64_t sizeOf(Value constant) { return ShapedType::getNumElements(shapeOf(constant)); }

Value rowsOf(Value tensor) {
  // The first operand of every op but a constant is a set of rows, or a tensor over one.
  while (!isa<RowsType>(tensor.getType()))
    tensor = tensor.getDefiningOp()->getOperand(0);
  return tensor;
}

Encoding storedEncoding(Value constant) {
  if (auto weight = constant.getDefiningOp<WeightOp>())
    return weight.getStored();
  if (auto permute = constant.getDefiningOp<PermuteOp>())
    if (const Encoding inner = storedEncoding(permute.getInput()); isFloat(inner))
      return inner;
  if (auto stack = constant.getDefiningOp<StackOp>()) {
    const auto parts = llvm::map_to_vector(stack.getParts(), storedEncoding);
    if (llvm::all_equal(parts))
      return parts.front();
  }
  return Encoding::F32;
}

bool isRouter(Operation *matmul) {
  return llvm::any_of(matmul->getUsers(), [](Operation *user) {
    return isa<RouteOp>(user) || (isa<ActivationOp, PickOp>(user) && isRouter(user));
  });
}

std::optional<float> scalarOf(Value value) {
  if (auto scalar = value.getDefiningOp<ScalarOp>())
    return scalar.getValue().convertToFloat();
  return std::nullopt;
}

func::FuncOp kernelOf(DispatchOp dispatch) {
  return SymbolTable::lookupNearestSymbolFrom<func::FuncOp>(dispatch, dispatch.getKernelAttr());
}

} // namespace rlxc::hir
