// The interpreter's values, and the ops that need nothing but their operands.

#pragma once

#include "dialects/Hir.h"

#include <span>
#include <vector>

namespace rlxc::interpreter {

/// Any value: a set of rows has no numbers, and a constant has no rows.
struct Data {
  /// Indices into the step's rows.
  std::vector<int32_t> rows;
  /// Row-major. For each row, a cache holds its keys and then its values.
  std::vector<float> numbers;

  std::span<const float> row(size_t index) const {
    const size_t width = numbers.size() / rows.size();
    return std::span(numbers).subspan(index * width, width);
  }
  void append(std::span<const float> more) {
    numbers.insert(numbers.end(), more.begin(), more.end());
  }
};

using Lookup = llvm::function_ref<const Data &(mlir::Value)>;

double dot(std::span<const float> a, std::span<const float> b);
double softcap(double x, double cap);

/// Fills in the numbers of `out`, whose rows are set. False if `op` is not of this kind.
bool computeFromOperands(mlir::Operation *op, Lookup at, Data &out);

} // namespace rlxc::interpreter
