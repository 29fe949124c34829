// Seeded graphs and rows, for comparing passes and back ends with the interpreter.

#pragma once

#include "compiler/interpreter/Interpreter.h"

#include <map>
#include <string>

namespace rlxc::testing {

struct RandomGraph {
  /// Holds `@forward` as a model would: unencoded, unfused and ending in a pick.
  mlir::OwningOpRef<mlir::ModuleOp> module;
  /// Each number is exact in the encoding that its `hir.weight` says it is stored in.
  std::map<std::string, std::vector<float>, std::less<>> weights;
  int64_t vocabulary = 0;
  /// The width of the result.
  int64_t outputs = 0;
  /// Of the values that a row may be given; 0 takes none.
  int64_t inputWidth = 0;
  /// Whether each sequence must be one span.
  bool isEncoder = false;

  /// Refers to this object.
  interpreter::WeightReader reader() const;
};

/// A chain of attention, MLP, expert and free-form layers of awkward sizes, whose values stay
/// near 1. Between them the seeds use every op but `encode` and `dispatch`, which passes bring.
RandomGraph randomGraph(mlir::MLIRContext &context, uint32_t seed);

struct RandomRows {
  /// Up to three sequences, one after the other, each from position 0 and in whole spans.
  std::vector<interpreter::Row> rows;
  /// Not empty.
  std::vector<int32_t> asked;
};

RandomRows randomRows(uint32_t seed, const RandomGraph &graph, int32_t longestSequence);

/// The largest difference between two results; infinite if their sizes differ or one holds a NaN.
float largestDifference(std::span<const float> a, std::span<const float> b);

} // namespace rlxc::testing
