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
  int64_t columns = outputs;
  if (mlir::isa<hir::MatmulOp>(op))
    for (mlir::Operation *user : op->getUsers())
      if (auto part = mlir::dyn_cast<hir::SliceOp>(user))
        columns = hir::widthOf(part);
  return {*hir::encodingOf(matrix.getType()), outputs / columns, columns, hir::widthOf(matrix)};
}

CacheLayout::CacheLayout(hir::CacheType type)
    : panel(PanelLayout::of(type.getEncoding())),
      keyPanelBytes(panel.panelBytes(type.getHeadSize())),
      valuePanelBytes(panel.panelBytes(rlx::abi::kPagePositions)),
      valuePanels(panelsFor(type.getHeadSize())), valuesOffset(kKeyPanels * keyPanelBytes),
      headBytes(valuesOffset + valuePanels * valuePanelBytes), bytes(type.getHeads() * headBytes) {}

} // namespace rlxc
