// A plain, slow interpreter that gives every op of `hir` its meaning. It is the oracle for passes
// and back ends. Each op computes in f64 and rounds its result to f32 once; encodings do not round.

#pragma once

#include "dialects/Hir.h"

#include <functional>
#include <span>
#include <string_view>
#include <vector>

namespace rlxc::interpreter {

struct Row {
  int32_t token;
  int32_t sequence;
  int32_t position;
  /// One past the last position of the row's span.
  int32_t spanEnd;
  /// What the caller gives for the row, if anything, and its place in an image.
  std::vector<float> values;
  int32_t x = 0;
  int32_t y = 0;
};

/// The values of a checkpoint's tensor, row-major, as far as any op reads them.
using WeightReader = std::function<std::vector<float>(std::string_view name)>;

/// The values of a constant, row-major. Sums and products are those of f32 arithmetic.
std::vector<float> evaluateConstant(mlir::Value constant, const WeightReader &readWeight);

/// Runs `@forward` from empty caches, and returns its result row-major. `asked` holds ascending
/// indices into `rows`. Throws rlx::Error for a token outside the vocabulary, and for an op whose
/// operands differ in their rows.
std::vector<float> run(mlir::ModuleOp module, std::span<const Row> rows,
                       std::span<const int32_t> asked, const WeightReader &readWeight);

} // namespace rlxc::interpreter
