#include "models/Builder.h"

#include "runtime/support/Fail.h"

namespace rlxc::models {

static Value scalarBeside(Value other, double number) {
  return other.graph->add<hir::ScalarOp>(static_cast<float>(number));
}

Value operator+(Value lhs, Value rhs) {
  return lhs.graph->addLike<hir::AddOp>(lhs, lhs.ir, rhs.ir);
}

Value operator+(Value lhs, double rhs) { return lhs + scalarBeside(lhs, rhs); }

Value operator*(Value lhs, Value rhs) {
  return lhs.graph->addLike<hir::MulOp>(lhs, lhs.ir, rhs.ir);
}

Value operator*(Value lhs, double rhs) { return lhs * scalarBeside(lhs, rhs); }

static std::string formatShape(llvm::ArrayRef<int64_t> shape) {
  std::string text;
  for (const int64_t size : shape)
    text += (text.empty() ? "" : ", ") + std::to_string(size);
  return "[" + text + "]";
}

Graph::Graph(mlir::MLIRContext &context, const TensorLookup &lookup, std::string_view configName)
    : lookup_(lookup), configName_(configName), builder_(&context) {
  context.loadDialect<hir::HirDialect, mlir::func::FuncDialect>();
  module_ = mlir::ModuleOp::create(builder_.getUnknownLoc());
  builder_.setInsertionPointToEnd(module_->getBody());
  const mlir::Type rows = hir::RowsType::get(&context);
  forward_ = mlir::func::FuncOp::create(builder_, builder_.getUnknownLoc(), hir::kForward,
                                        builder_.getFunctionType({rows, rows}, {}));
  builder_.setInsertionPointToEnd(forward_.addEntryBlock());
}

Value Graph::tensor(const std::string &name, llvm::ArrayRef<int64_t> shape) {
  const std::optional<TensorInfo> info = lookup_(name);
  if (!info)
    rlx::fail("the checkpoint has no tensor {}, but {} calls for one of shape {}. Check "
              "that all weight files are there",
              name, configName_, formatShape(shape));
  if (!shape.equals(info->shape))
    rlx::fail("tensor {} has shape {}, but {} calls for {}. Check that the config "
              "belongs to these weights",
              name, formatShape(info->shape), configName_, formatShape(shape));
  mlir::Value &value = tensors_[name];
  if (!value) {
    const auto type = mlir::RankedTensorType::get(shape, builder_.getF32Type());
    value = add<hir::WeightOp>(type, name, info->stored).ir;
  }
  return {this, value};
}

Value Graph::rotation(llvm::ArrayRef<float> frequencies) {
  for (hir::RotationOp known : rotations_)
    if (known.getFrequencies() == frequencies)
      return {this, known};
  const mlir::OpBuilder::InsertionGuard guard(builder_);
  if (rotations_.empty())
    builder_.setInsertionPointToStart(&forward_.front());
  else
    builder_.setInsertionPointAfter(rotations_.back());
  const Value made = add<hir::RotationOp>(rowTensor(2 * frequencies.size()), rows(), frequencies);
  rotations_.push_back(made.ir.getDefiningOp<hir::RotationOp>());
  return made;
}

mlir::OwningOpRef<mlir::ModuleOp> Graph::finish(Value result) {
  const mlir::Value asked = addLike<hir::PickOp>(result, forward_.getArgument(1), result.ir).ir;
  mlir::func::ReturnOp::create(builder_, builder_.getUnknownLoc(), asked);
  forward_.setType(builder_.getFunctionType(forward_.getArgumentTypes(), asked.getType()));
  return std::move(module_);
}

Scope Scope::operator/(std::string_view name) const {
  Scope inner = *this;
  inner.path_.append(path_.empty() ? "" : ".").append(name);
  return inner;
}

} // namespace rlxc::models
