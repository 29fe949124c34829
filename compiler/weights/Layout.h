#pragma once

// How matrices lie in memory: weights in the plan, and keys and values in cache pages.
//
// A matrix is cut into panels of 64 output columns. A panel runs along the input dimension, its
// depth, in units; a unit holds all 64 columns, so output channels lie across vector lanes of any
// width. All CPU targets read this one layout, front to back.

#include "dialects/Hir.h"
#include "runtime/core/Abi.h"

namespace rlxc {

using rlx::abi::kPanelColumns;

inline int64_t panelsFor(int64_t columns) { return llvm::divideCeil(columns, kPanelColumns); }

struct PanelLayout {
  /// The inputs that a unit covers. Past the matrix's edge, it holds zeros.
  int64_t unitDepth;
  int64_t unitBytes;

  static PanelLayout of(hir::Encoding encoding);

  int64_t units(int64_t depth) const { return llvm::divideCeil(depth, unitDepth); }
  int64_t panelBytes(int64_t depth) const { return units(depth) * unitBytes; }

  /// Where a number lies in a panel of floats. `Index` is an integer, or one in generated code.
  template <class Index> Index floatOffset(Index depth, Index column) const {
    const int64_t numberBytes = unitBytes / (unitDepth * kPanelColumns);
    return depth / unitDepth * unitBytes + (column * unitDepth + depth % unitDepth) * numberBytes;
  }
};

/// The panels of a weight matrix. When its outputs are equal `parts` that a kernel combines, such
/// as gate and up, their panels alternate.
struct MatrixLayout {
  hir::Encoding encoding;
  int64_t parts;
  /// Of one part.
  int64_t columns;
  int64_t depth;
  /// The matrices of this shape, one for each expert, that follow one another.
  int64_t copies = 1;

  /// The layout in which a kernel's matmul or embedding reads its matrix. A table that is stored
  /// by row has each row cut into pieces, which are then neighbouring columns.
  static MatrixLayout readBy(mlir::Operation *op);

  int64_t panelBytes() const { return PanelLayout::of(encoding).panelBytes(depth); }
  int64_t panelsPerCopy() const { return parts * panelsFor(columns); }
  int64_t panels() const { return copies * panelsPerCopy(); }
  int64_t bytes() const { return panels() * panelBytes(); }
};

/// One layer's part of a cache page. For each head in turn it holds the keys, as panels whose
/// columns are positions, and the values, as panels whose depth is the position. So both products
/// of attention are ordinary matmuls.
struct CacheLayout {
  static constexpr int64_t kKeyPanels = rlx::abi::kPagePositions / kPanelColumns;

  explicit CacheLayout(hir::CacheType type);

  PanelLayout panel;
  int64_t keyPanelBytes;
  int64_t valuePanelBytes;
  int64_t valuePanels;
  /// From the start of a head.
  int64_t valuesOffset;
  int64_t headBytes;
  int64_t bytes;
};

} // namespace rlxc
