#pragma once

// Where the values of a fused `@forward` live at run time.

#include "dialects/Hir.h"
#include "dialects/Interface.h"

namespace rlxc {

/// Places for row tensors, in bytes a row. Tensors that are never alive together share bytes.
struct ArenaPlan {
  struct Slot {
    uint64_t offset;
    uint64_t size;
  };

  /// The function's result has no slot: it goes to the caller's buffer.
  ArenaPlan(mlir::func::FuncOp forward, llvm::function_ref<int64_t(mlir::Value)> rowBytes);

  llvm::DenseMap<mlir::Value, Slot> slots;
  uint64_t bytesPerRow = 0;
};

/// Places for caches. Those that keep the same window form a group, and share its pages.
/// An encoder's last no longer than a step, so its layers take turns in the same places.
struct CachePlan {
  struct Group {
    /// 0 keeps all positions.
    int64_t window;
    uint64_t pageBytes;
  };
  struct Slot {
    uint32_t group;
    uint64_t offset;
    uint64_t size;
  };

  CachePlan(mlir::func::FuncOp forward, const hir::Interface &interface);

  std::vector<Group> groups;
  llvm::DenseMap<mlir::Value, Slot> slots;
};

} // namespace rlxc
