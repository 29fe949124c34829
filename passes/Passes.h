#pragma once

#include "dialects/Hir.h"

#include <memory>
#include <optional>

namespace mlir {
class Pass;
}

namespace rlxc::passes {

// Each pass works on a module that holds a model's `@forward`.

/// Recognises softcap in its plain form, mul/tanh/mul.
std::unique_ptr<mlir::Pass> createRaiseSoftcap();

/// Moves scales into constants where that changes no bit of the result.
std::unique_ptr<mlir::Pass> createFoldScales();

/// Turns matmuls that share an input into slices of one matmul with stacked weights.
std::unique_ptr<mlir::Pass> createMergeMatmuls();

/// Moves `pick` up, so that work which feeds only the asked rows runs only on those.
std::unique_ptr<mlir::Pass> createNarrowRows();

/// Gives every weight matrix, matmul input and cache an encoding. Without a precision, weights
/// keep the one that they are stored in.
std::unique_ptr<mlir::Pass> createChooseEncodings(std::optional<hir::Encoding> precision = {});

/// Groups ops into kernels, and leaves only constants and dispatches in `@forward`.
std::unique_ptr<mlir::Pass> createFuse();

/// Keeps one of each set of equal kernels.
std::unique_ptr<mlir::Pass> createMergeKernels();

} // namespace rlxc::passes
