// Stands in for the head, and writes upper bounds in place of its logits; see Screen.h. It takes
// the head's operands, and then the copy.

#include "compiler/codegen/Math.h"
#include "compiler/codegen/cpu/Panels.h"

using namespace rlxc::ir;

namespace rlxc::cpu {

void scheduleScreen(Kernel &kernel, Screen screen) {
  const MatrixLayout head = MatrixLayout::readBy(screen.matmul);
  const Product &exact = kernel.target.product(head.encoding);
  const Product &rough = kernel.target.product(Screen::kEncoding);
  const int lanes = kernel.lanes();
  const int64_t depth = llvm::alignTo(head.depth, hir::groupSizeOf(Screen::kEncoding));
  const int copyOperand = kernel.addOperand();

  // The workspace holds, for each row, y and then the norms of x and of x − y.
  const int64_t normsOffset = rough.inputRowBytes(depth);
  const int64_t rowBytes = normsOffset + rlx::abi::kAlignment;
  kernel.info.workspaceBytes = rlx::abi::kScreenRows * rowBytes;

  auto encodeRow = [&](Val row) {
    const Val x = kernel.allocate(depth * 4);
    const Val y = kernel.allocate(depth * 4);
    const Val encoded = kernel.workspace() + row * rowBytes;
    loop(0, depth, lanes, [&](Val column) { store(x + column * 4, splat(0.0, f32[lanes])); });
    exact.decodeInput(kernel.rowAddress(screen.matmul.getInput(), row), head.depth, x);
    rough.encodeInput(encoded, 0, depth, depth,
                      [&](Val column, int count) { return load(x + column * 4, f32[count]); });
    rough.decodeInput(encoded, depth, y);
    const Val zeros = splat(0.0, f32[lanes]);
    const Vals squares = loop(0, depth, lanes, {zeros, zeros}, [&](Val column, const Vals &sums) {
      const Val number = load(x + column * 4, f32[lanes]);
      const Val error = number - load(y + column * 4, f32[lanes]);
      return Vals{mulAdd(number, number, sums[0]), mulAdd(error, error, sums[1])};
    });
    for (const int which : {0, 1})
      store(encoded + (normsOffset + which * 4), sqrt(reduce(squares[which], std::plus<>())));
  };
  kernel.phase([&] { return kernel.rowCount(); }, encodeRow);

  auto writeBounds = [&](Val row, Val panel, int64_t columns, llvm::function_ref<Val(int)> sums) {
    const Val inputNorms = kernel.workspace() + row * rowBytes + normsOffset;
    const Val norms =
        kernel.operand(copyOperand) + panel * screen.panelBytes() + screen.normsOffset();
    const Val out = kernel.rowAddress(kernel.results()[0], row) + panel * kSumsRowBytes;
    forEachVector(columns, lanes, [&](Val column, int count) {
      Val bound = load(sums(0) + column * 4, f32[count]);
      for (const int which : {0, 1})
        bound = mulAdd(fromBf16(load(norms + which * Screen::kNormsBytes + column * 2, i16[count])),
                       load(inputNorms + which * 4, f32), bound);
      // The computed softcap rises with its input only to within its rounding.
      if (screen.softcap)
        bound = softcap(bound, *screen.softcap) + *screen.softcap * 1e-5;
      store(out + column * 4, bound);
    });
  };
  schedulePanels(kernel, {.product = rough,
                          .matrix = {Screen::kEncoding, 1, head.columns, head.depth},
                          .panelBytes = screen.panelBytes(),
                          .weightsOperand = copyOperand,
                          .input = [&] { return kernel.workspace(); },
                          .inputStride = rowBytes,
                          .selectable = false,
                          .finish = writeBounds});
}

} // namespace rlxc::cpu
