#pragma once

#include "dialects/Hir.h"
#include "dialects/Interface.h"

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace rlxc::models {

struct TensorInfo {
  std::vector<int64_t> shape;
  hir::Encoding stored;
};

/// Describes the checkpoint's tensor of that name, if there is one. It may throw.
using TensorLookup = std::function<std::optional<TensorInfo>(std::string_view name)>;

class Graph;

/// A tensor in a graph that is being built.
struct Value {
  Graph *graph;
  mlir::Value ir;

  int64_t width() const { return hir::widthOf(ir); }
};

/// What a model's definition gives.
struct Output {
  Value result;
  hir::Interface interface;
};

Value operator+(Value lhs, Value rhs);
Value operator+(Value lhs, double rhs);
Value operator*(Value lhs, Value rhs);
Value operator*(Value lhs, double rhs);

using Shape = llvm::ArrayRef<int64_t>;

/// A constant's numbers, seen as `view`, with those dimensions put in `order`, in a new `shape`.
Value permute(Value constant, Shape view, Shape order, Shape shape);
Value reshape(Value constant, Shape shape);
/// Constant matrices of one width, one below the other.
Value stack(llvm::ArrayRef<Value> parts);

/// A module whose `@forward` grows at its end.
class Graph {
public:
  Graph(mlir::MLIRContext &context, const TensorLookup &lookup,
        std::string_view configName = "the config");

  template <class Op, class... Args> Value add(Args &&...args) {
    return {this, Op::create(builder_, builder_.getUnknownLoc(), std::forward<Args>(args)...)};
  }

  /// The same for an op whose result has the type of `like`.
  template <class Op, class... Args> Value addLike(Value like, Args &&...args) {
    return add<Op>(like.ir.getType(), std::forward<Args>(args)...);
  }

  /// For making types and attributes.
  mlir::Builder &builder() { return builder_; }
  mlir::Value rows() { return forward_.getArgument(0); }
  mlir::Value asked() { return forward_.getArgument(1); }
  mlir::Type constantTensor(Shape shape) {
    return mlir::RankedTensorType::get(shape, builder_.getF32Type());
  }
  mlir::Type rowTensor(int64_t width) { return hir::rowTensor(builder_.getContext(), width); }

  bool hasTensor(std::string_view name) const { return lookup_(name).has_value(); }
  /// A tensor of the checkpoint, which must have this shape. Asking again gives the same value.
  Value tensor(const std::string &name, Shape shape) { return tensor(name, shape, shape, 0); }
  /// Its numbers from `offset` on, as a constant of shape `view`, which has at most two dimensions.
  Value tensor(const std::string &name, Shape shape, Shape view, int64_t offset);
  Value literal(Shape shape, llvm::ArrayRef<float> numbers);
  /// A vector with one number throughout.
  Value filled(int64_t size, double number);
  /// The values that the caller gives for each row.
  Value input(int64_t width) { return input({}, width); }
  /// The same by name, which makes the model a network.
  Value input(std::string_view name, int64_t width);
  /// Equal arguments give the same value. Rotations come before all other ops.
  Value rotation(llvm::ArrayRef<float> frequencies, bool grid = false);

  /// Makes `@forward` return the asked rows of `result`.
  mlir::OwningOpRef<mlir::ModuleOp> finish(Value result);

private:
  const TensorLookup &lookup_;
  std::string_view configName_;
  mlir::OpBuilder builder_;
  mlir::OwningOpRef<mlir::ModuleOp> module_;
  mlir::func::FuncOp forward_;
  llvm::DenseMap<std::tuple<mlir::Attribute, mlir::Type, int64_t>, mlir::Value> tensors_;
  llvm::SmallVector<hir::RotationOp> rotations_;
};

/// A place in the checkpoint's tree of names, such as `model.layers.0`.
class Scope {
public:
  explicit Scope(Graph &graph) : graph_(&graph) {}

  Scope operator/(std::string_view name) const;
  Scope operator/(int64_t index) const { return *this / std::to_string(index); }

  bool has(std::string_view name) const { return graph_->hasTensor((*this / name).path_); }
  Value tensor(std::string_view name, Shape shape) const { return tensor(name, shape, shape); }
  Value tensor(std::string_view name, Shape shape, Shape view, int64_t offset = 0) const {
    return graph_->tensor((*this / name).path_, shape, view, offset);
  }
  Graph &graph() const { return *graph_; }

private:
  Graph *graph_;
  std::string path_;
};

/// The first of the scopes that holds one of the tensors, or else the first of all.
Scope firstWith(std::initializer_list<Scope> scopes,
                std::initializer_list<std::string_view> tensors);

} // namespace rlxc::models
