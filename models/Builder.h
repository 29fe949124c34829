#pragma once

#include "models/Models.h"

namespace rlxc::models {

class Graph;

/// A tensor in a graph that is being built.
struct Value {
  Graph *graph;
  mlir::Value ir;

  int64_t width() const { return hir::widthOf(ir); }
};

Value operator+(Value lhs, Value rhs);
Value operator+(Value lhs, double rhs);
Value operator*(Value lhs, Value rhs);
Value operator*(Value lhs, double rhs);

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
  mlir::Type rowTensor(int64_t width) { return hir::rowTensor(builder_.getContext(), width); }

  bool hasTensor(std::string_view name) const { return lookup_(name).has_value(); }
  /// A tensor of the checkpoint, which must have this shape. Asking again gives the same value.
  Value tensor(const std::string &name, llvm::ArrayRef<int64_t> shape);
  /// Equal frequencies give the same value. Rotations come before all other ops.
  Value rotation(llvm::ArrayRef<float> frequencies);

  /// Makes `@forward` return the asked rows of `result`.
  mlir::OwningOpRef<mlir::ModuleOp> finish(Value result);

private:
  const TensorLookup &lookup_;
  std::string_view configName_;
  mlir::OpBuilder builder_;
  mlir::OwningOpRef<mlir::ModuleOp> module_;
  mlir::func::FuncOp forward_;
  llvm::StringMap<mlir::Value> tensors_;
  llvm::SmallVector<hir::RotationOp> rotations_;
};

/// A place in the checkpoint's tree of names, such as `model.layers.0`.
class Scope {
public:
  explicit Scope(Graph &graph) : graph_(&graph) {}

  Scope operator/(std::string_view name) const;
  Scope operator/(int64_t index) const { return *this / std::to_string(index); }

  bool has(std::string_view name) const { return graph_->hasTensor((*this / name).path_); }
  Value tensor(std::string_view name, llvm::ArrayRef<int64_t> shape) const {
    return graph_->tensor((*this / name).path_, shape);
  }

private:
  Graph *graph_;
  std::string path_;
};

} // namespace rlxc::models
