#include "compiler/weights/Layout.h"

#include "compiler/weights/IntegerFormat.h"

namespace rlxc {

PanelLayout PanelLayout::of(hir::Encoding encoding) {
  switch (encoding) {
  case hir::Encoding::F32:
    return {1, kPanelColumns * 4};
  case hir::Encoding::F16:
    return {1, kPanelColumns * 2};
  case hir::Encoding::BF16: // Two inputs share a 32-bit lane, as the dot instruction wants them.
    return {2, kPanelColumns * 4};
  default:
    const IntegerFormat format = IntegerFormat::of(encoding);
    return {format.unitDepth, format.unitBytes()};
  }
}

MatrixLayout MatrixLayout::readBy(mlir::Operation *op) {
  const mlir::Value matrix = op->getOperand(1);
  const int64_t outputs = hir::shapeOf(matrix)[0];
  const int64_t depth = hir::widthOf(matrix);
  const hir::Encoding encoding = *hir::encodingOf(matrix.getType());
  if (auto matmul = mlir::dyn_cast<hir::ExpertMatmulOp>(op)) {
    const int64_t experts = matmul.getExperts();
    return {encoding, 1, outputs / experts, depth, experts};
  }
  const int64_t piece = std::max(kPanelColumns, PanelLayout::of(encoding).unitDepth);
  if (auto lookup = mlir::dyn_cast<hir::EmbeddingOp>(op);
      lookup && lookup.getByRow() && depth % piece == 0)
    return {encoding, 1, outputs * (depth / piece), piece};
  int64_t columns = outputs;
  if (mlir::isa<hir::MatmulOp>(op))
    for (mlir::Operation *user : op->getUsers())
      if (auto part = mlir::dyn_cast<hir::SliceOp>(user))
        columns = hir::widthOf(part);
  return {encoding, outputs / columns, columns, depth};
}

CacheLayout::CacheLayout(hir::CacheType type)
    : panel(PanelLayout::of(type.getEncoding())),
      keyPanelBytes(panel.panelBytes(type.getHeadSize())),
      valuePanelBytes(panel.panelBytes(rlx::abi::kPagePositions)),
      valuePanels(panelsFor(type.getHeadSize())), valuesOffset(kKeyPanels * keyPanelBytes),
      headBytes(valuesOffset + valuePanels * valuePanelBytes), bytes(type.getHeads() * headBytes) {}

} // namespace rlxc
