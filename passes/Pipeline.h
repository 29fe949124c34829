#pragma once

#include "passes/Passes.h"

#include <vector>

namespace rlxc::passes {

/// The passes from a model's `hir` to fused `hir`, in order.
std::vector<std::unique_ptr<mlir::Pass>> createPipeline(std::optional<hir::Encoding> precision);

} // namespace rlxc::passes
