#pragma once

#include "compiler/codegen/Ir.h"

namespace rlxc::codegen {

/// The arithmetic of a hir::Pointwise op, on scalars or vectors. Every kernel of every target
/// gets its fused ops from here.
ir::Val emitPointwise(mlir::Operation *op, const ir::Vals &operands);

} // namespace rlxc::codegen
