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

Value permute(Value constant, Shape view, Shape order, Shape shape) {
  Graph &graph = *constant.graph;
  return graph.add<hir::PermuteOp>(graph.constantTensor(shape), constant.ir, view, order);
}

Value reshape(Value constant, Shape shape) {
  return permute(constant, {hir::sizeOf(constant.ir)}, {0}, shape);
}

Value stack(llvm::ArrayRef<Value> parts) {
  llvm::SmallVector<mlir::Value> values;
  int64_t rows = 0;
  for (const Value &part : parts) {
    values.push_back(part.ir);
    rows += hir::shapeOf(part.ir)[0];
  }
  Graph &graph = *parts.front().graph;
  return graph.add<hir::StackOp>(graph.constantTensor({rows, parts.front().width()}), values);
}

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

Value Graph::tensor(const std::string &name, Shape shape, Shape view, int64_t offset) {
  const std::optional<TensorInfo> info = lookup_(name);
  if (!info)
    rlx::fail("the checkpoint has no tensor {}, but {} calls for one of shape {}. Check "
              "that all weight files are there",
              name, configName_, formatShape(shape));
  if (!shape.equals(info->shape))
    rlx::fail("tensor {} has shape {}, but {} calls for {}. Check that the config "
              "belongs to these weights",
              name, formatShape(info->shape), configName_, formatShape(shape));
  const mlir::Type type = constantTensor(view);
  mlir::Value &value = tensors_[{builder_.getStringAttr(name), type, offset}];
  const auto whole = shape == view ? nullptr : builder_.getDenseI64ArrayAttr(shape);
  if (!value)
    value = add<hir::WeightOp>(type, name, whole, info->stored, offset).ir;
  return {this, value};
}

Value Graph::input(std::string_view name, int64_t width) {
  const mlir::StringAttr label = name.empty() ? nullptr : builder_.getStringAttr(name);
  return add<hir::InputOp>(rowTensor(width), rows(), label);
}

Value Graph::literal(Shape shape, llvm::ArrayRef<float> numbers) {
  return add<hir::LiteralOp>(constantTensor(shape), numbers);
}

Value Graph::filled(int64_t size, double number) {
  return literal({size}, std::vector(size, static_cast<float>(number)));
}

Value Graph::rotation(llvm::ArrayRef<float> frequencies, bool grid) {
  for (hir::RotationOp known : rotations_)
    if (known.getFrequencies() == frequencies && known.getGrid() == grid)
      return {this, known};
  const mlir::OpBuilder::InsertionGuard guard(builder_);
  if (rotations_.empty())
    builder_.setInsertionPointToStart(&forward_.front());
  else
    builder_.setInsertionPointAfter(rotations_.back());
  const Value made =
      add<hir::RotationOp>(rowTensor(2 * frequencies.size()), rows(), frequencies, grid);
  rotations_.push_back(made.ir.getDefiningOp<hir::RotationOp>());
  return made;
}

mlir::OwningOpRef<mlir::ModuleOp> Graph::finish(Value result) {
  if (hir::rowsOf(result.ir) != asked())
    result = addLike<hir::PickOp>(result, asked(), result.ir);
  mlir::func::ReturnOp::create(builder_, builder_.getUnknownLoc(), result.ir);
  forward_.setType(builder_.getFunctionType(forward_.getArgumentTypes(), result.ir.getType()));
  return std::move(module_);
}

Scope Scope::operator/(std::string_view name) const {
  Scope inner = *this;
  inner.path_.append(path_.empty() ? "" : ".").append(name);
  return inner;
}

Scope firstWith(std::initializer_list<Scope> scopes,
                std::initializer_list<std::string_view> tensors) {
  for (const Scope &scope : scopes)
    for (const std::string_view tensor : tensors)
      if (scope.has(tensor))
        return scope;
  return *scopes.begin();
}

} // namespace rlxc::models
