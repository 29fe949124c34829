#pragma once

#include "compiler/codegen/cpu/Kernel.h"

namespace rlxc::cpu {

/// Reads a row that lies in memory as f32, where column `first` is at `address`.
RowReader rowInMemory(Val address, Val first = 0);

/// The values of a kernel's body for one row. A schedule binds those that it computes, and the
/// pointwise ops around them are then emitted wherever their results are read, a vector at a time,
/// without a trip through memory.
class Region {
public:
  Region(Kernel &kernel, Val row) : kernel_(kernel), row_(row) {}

  void bind(mlir::Value value, RowReader reader) { bound_[value] = std::move(reader); }
  RowReader reader(mlir::Value value) const;

  /// Writes `count` columns of a returned row tensor, from `first` on, in its encoding.
  void write(mlir::Value result, Val first, int64_t count) const;

private:
  /// The vectors already emitted for one read, by value and offset from its column.
  using Emitted = llvm::DenseMap<std::pair<mlir::Value, int64_t>, Val>;

  Val read(mlir::Value value, Val column, int64_t offset, int lanes, Emitted &emitted) const;
  Val readArgument(mlir::Value argument, Val row, Val column, int lanes) const;

  Kernel &kernel_;
  Val row_;
  llvm::DenseMap<mlir::Value, RowReader> bound_;
};

} // namespace rlxc::cpu
