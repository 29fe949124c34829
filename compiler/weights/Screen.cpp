#include "compiler/weights/Screen.h"

#include "compiler/weights/IntegerFormat.h"
#include "compiler/weights/Pack.h"

#include <bit>
#include <cmath>
#include <cstring>

namespace rlxc {
namespace {

/// A smaller head stays in the processor's caches.
constexpr int64_t kLeastVocabulary = 4096;

void putRoundedUp(std::byte *norms, int64_t column, double norm) {
  const uint16_t bits = (std::bit_cast<uint32_t>(static_cast<float>(norm)) >> 16) + 1;
  std::memcpy(norms + column * sizeof bits, &bits, sizeof bits);
}

} // namespace

std::optional<Screen> Screen::of(mlir::ModuleOp fused, const hir::Interface &interface) {
  if (interface.encoder || interface.diffusion)
    return std::nullopt;
  mlir::Operation *end =
      fused.lookupSymbol<mlir::func::FuncOp>(hir::kForward).front().getTerminator();
  Screen screen{end->getOperand(0).getDefiningOp<hir::DispatchOp>()};
  if (screen.dispatch->getNextNode() != end || screen.dispatch.getNumResults() != 1)
    return std::nullopt;
  mlir::Value result = hir::kernelOf(screen.dispatch).front().getTerminator()->getOperand(0);
  if (auto softcap = result.getDefiningOp<hir::SoftcapOp>()) {
    screen.softcap = softcap.getCap().convertToFloat();
    result = softcap.getInput();
  }
  screen.matmul = result.getDefiningOp<hir::MatmulOp>();
  if (!screen.matmul || hir::widthOf(result) < kLeastVocabulary)
    return std::nullopt;
  const hir::Encoding encoding = MatrixLayout::readBy(screen.matmul).encoding;
  bool worthIt = hir::isFloat(encoding) || encoding == hir::Encoding::Q8;
  // A plan that keeps a GGUF file's quantized values is meant to stay as small as that file.
  fused.walk(
      [&](hir::EncodeOp op) { worthIt &= !keepsGgufBlocks(*hir::encodingOf(op.getType())); });
  return worthIt ? std::optional(screen) : std::nullopt;
}

void Screen::packPanel(std::span<float> columns, std::byte *panel) const {
  const int64_t stride = columns.size() / kPanelColumns;
  const hir::Encoding encoding = MatrixLayout::readBy(matmul).encoding;
  std::vector<std::byte> discarded(PanelLayout::of(encoding).panelBytes(stride));
  rlxc::packPanel(encoding, columns, discarded.data());
  std::vector<float> copy(columns.begin(), columns.end());
  rlxc::packPanel(kEncoding, std::span(copy), panel);

  // A sum of n f32 terms is off by at most n·2⁻²⁴ of their magnitudes. There are two such sums, and
  // a few more roundings around them.
  const double margin = static_cast<double>(stride + 64) * 0x1p-22;
  for (int64_t column = 0; column < kPanelColumns; ++column) {
    double errors = 0;
    double squares = 0;
    for (int64_t index = column * stride; index < (column + 1) * stride; ++index) {
      const double error = double{columns[index]} - copy[index];
      errors += error * error;
      squares += double{copy[index]} * copy[index];
    }
    const double norm = std::sqrt(squares);
    std::byte *norms = panel + normsOffset();
    putRoundedUp(norms, column, std::sqrt(errors) * (1 + margin) + norm * margin);
    putRoundedUp(norms + kNormsBytes, column, norm * (1 + margin));
  }
}

} // namespace rlxc
