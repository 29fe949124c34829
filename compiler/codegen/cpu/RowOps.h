#pragma once

// The ops that need a whole row at once.

#include "compiler/codegen/cpu/Region.h"

namespace rlxc::cpu {

/// One op's work on one row.
struct RowTask {
  Kernel &kernel;
  Val row;
  /// Has the op's operands.
  const Region &region;
  /// Receives the result as f32.
  Val out;
};

void compute(const RowTask &task, hir::EmbeddingOp op);
void compute(const RowTask &task, hir::InputOp op);
void compute(const RowTask &task, hir::RmsNormOp op);
void compute(const RowTask &task, hir::LayerNormOp op);
void compute(const RowTask &task, hir::RotationOp op);
void compute(const RowTask &task, hir::RopeOp op);
void compute(const RowTask &task, hir::GatherOp op);
void compute(const RowTask &task, hir::ConvolveOp op);

// In Routing.cpp.
void compute(const RowTask &task, hir::RouteOp op);
void compute(const RowTask &task, hir::CombineOp op);

} // namespace rlxc::cpu
