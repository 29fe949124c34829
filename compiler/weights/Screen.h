#pragma once

// The head's screen: a 6-bit copy of it, from which a step gets an upper bound on every logit.
//
// With w a row of the head as stored and x its input as encoded, and c and y their copies,
//
//     w·x = c·y + (w − c)·x + c·(x − y)  ≤  c·y + ‖w − c‖‖x‖ + ‖c‖‖x − y‖.
//
// Each panel of the copy is followed by ‖w − c‖ and then ‖c‖ for its columns, as bf16. Both are
// rounded up, and hold a margin for the rounding of the two f32 sums.

#include "compiler/weights/Layout.h"
#include "dialects/Interface.h"

#include <span>

namespace rlxc {

struct Screen {
  static constexpr hir::Encoding kEncoding = hir::Encoding::Q6;
  static constexpr int64_t kNormsBytes = kPanelColumns * 2;

  /// Absent if the module's result is not a large, finely encoded matmul, softcapped at most, or
  /// if all of it is always needed.
  static std::optional<Screen> of(mlir::ModuleOp fused, const hir::Interface &interface);

  int64_t depth() const { return hir::shapeOf(matmul->getOperand(1))[1]; }
  /// From the start of a panel.
  int64_t normsOffset() const { return PanelLayout::of(kEncoding).panelBytes(depth()); }
  int64_t panelBytes() const { return normsOffset() + 2 * kNormsBytes; }

  /// Writes a panel from the checkpoint's `columns`, padded as kEncoding needs them.
  void packPanel(std::span<float> columns, std::byte *panel) const;

  /// The head, which is the last dispatch, and the ops of its kernel.
  hir::DispatchOp dispatch;
  hir::MatmulOp matmul;
  std::optional<float> softcap;
};

} // namespace rlxc
