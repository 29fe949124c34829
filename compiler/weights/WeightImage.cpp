#include "compiler/weights/WeightImage.h"

#include "compiler/interpreter/Interpreter.h"
#include "compiler/weights/Pack.h"
#include "runtime/support/File.h"

using namespace mlir;

namespace rlxc {
namespace {

/// Copies the part of `bytes`, which lie at `at`, that falls in `out`, which lies at `outAt`.
void copyOverlap(rlx::Bytes bytes, uint64_t at, std::span<std::byte> out, uint64_t outAt) {
  const uint64_t begin = std::max(at, outAt);
  const uint64_t end = std::min(at + bytes.size(), outAt + out.size());
  std::copy_n(&bytes[begin - at], end - begin, &out[begin - outAt]);
}

} // namespace

WeightImage::WeightImage(ModuleOp fused, WeightSource source) : source_(std::move(source)) {
  fused.walk([&](hir::WeightOp op) { elements_[op.getTensor()] = op.getType().getNumElements(); });
  DenseMap<std::pair<Value, int64_t>, size_t> known;
  fused.walk([&](hir::DispatchOp dispatch) {
    func::FuncOp kernel = hir::kernelOf(dispatch);
    for (OpOperand &input : dispatch->getOpOperands()) {
      if (!hir::isConstantTensor(input.get().getType()))
        continue;
      Operation *reader = *kernel.getArgument(input.getOperandNumber()).user_begin();
      Entry entry{.constant = input.get()};
      uint64_t bytes = cast<ShapedType>(input.get().getType()).getNumElements() * sizeof(float);
      if (auto encode = input.get().getDefiningOp<hir::EncodeOp>()) {
        entry = {encode.getInput(), MatrixLayout::readBy(reader)};
        bytes = entry.matrix->bytes();
      }
      if (!isa<hir::EmbeddingOp>(reader))
        bytesPerStep_ += bytes;
      const auto [place, isNew] =
          known.insert({{input.get(), entry.matrix ? entry.matrix->parts : 0}, entries_.size()});
      entryOf_[&input] = place->second;
      if (!isNew)
        continue;
      entry.extent = {size_, bytes};
      entries_.push_back(entry);
      size_ += llvm::alignTo(bytes, rlx::abi::kAlignment);
    }
  });
}

std::vector<float> WeightImage::evaluate(Value constant) const {
  return interpreter::evaluateConstant(constant, [&](std::string_view name) {
    std::vector<float> numbers(elements_.at(name));
    source_(name, 0, numbers);
    return numbers;
  });
}

void WeightImage::readRows(Value matrix, int64_t firstRow, std::span<float> out) const {
  const int64_t width = hir::widthOf(matrix);
  if (auto weight = matrix.getDefiningOp<hir::WeightOp>())
    return source_(weight.getTensor(), firstRow, out);
  auto stack = matrix.getDefiningOp<hir::StackOp>();
  if (!stack) {
    std::copy_n(evaluate(matrix).begin() + firstRow * width, out.size(), out.begin());
    return;
  }
  for (const Value part : stack.getParts()) {
    const int64_t rows = hir::shapeOf(part)[0];
    const int64_t count = std::min(std::ssize(out), (rows - firstRow) * width);
    if (count > 0) {
      readRows(part, firstRow, out.first(count));
      out = out.subspan(count);
    }
    firstRow = std::max<int64_t>(0, firstRow - rows);
  }
}

void WeightImage::renderPanel(const Entry &entry, int64_t panel, std::vector<float> &buffer,
                              std::byte *out) const {
  const MatrixLayout &matrix = *entry.matrix;
  const int64_t stride = llvm::alignTo(matrix.depth, PanelLayout::of(matrix.encoding).unitDepth);
  const int64_t first = panel / matrix.parts * kPanelColumns;
  const int64_t columns = std::min(kPanelColumns, matrix.columns - first);
  const int64_t firstRow = panel % matrix.parts * matrix.columns + first;
  buffer.assign(kPanelColumns * stride, 0.0F);
  // Rows that need no padding are read in one go.
  const int64_t batch = stride == matrix.depth ? columns : 1;
  for (int64_t column = 0; column < columns; column += batch)
    readRows(entry.constant, firstRow + column,
             std::span(buffer).subspan(column * stride, batch * matrix.depth));
  packPanel(matrix.encoding, buffer, stride, out);
}

void WeightImage::render(uint64_t offset, std::span<std::byte> out) const {
  std::ranges::fill(out, std::byte{0});
  std::vector<float> buffer;
  std::vector<std::byte> packed;
  for (const Entry &entry : entries_) {
    const auto [start, size] = entry.extent;
    const uint64_t end = std::min(start + size, offset + out.size());
    if (std::max(start, offset) >= end)
      continue;
    if (!entry.matrix) {
      const std::vector<float> numbers = evaluate(entry.constant);
      copyOverlap(std::as_bytes(std::span(numbers)), start, out, offset);
      continue;
    }
    packed.resize(entry.matrix->panelBytes());
    for (uint64_t panel = (std::max(start, offset) - start) / packed.size();
         start + panel * packed.size() < end; ++panel) {
      renderPanel(entry, panel, buffer, packed.data());
      copyOverlap(packed, start + panel * packed.size(), out, offset);
    }
  }
}

} // namespace rlxc
