#include "compiler/weights/WeightImage.h"

#include "compiler/interpreter/Interpreter.h"
#include "compiler/weights/IntegerFormat.h"
#include "compiler/weights/Pack.h"
#include "runtime/support/Fail.h"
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

/// Neighbouring columns of a panel.
struct Run {
  int64_t first;
  int64_t count;
};
/// `first` is the index in `part` of the run's first number.
using RunVisitor = function_ref<void(Value part, int64_t first, Run run)>;

void forEachRun(Value matrix, int64_t depth, int64_t firstRow, Run run, RunVisitor visit) {
  auto stack = matrix.getDefiningOp<hir::StackOp>();
  if (!stack)
    return visit(matrix, firstRow * depth, run);
  for (const Value part : stack.getParts()) {
    const int64_t rows = hir::sizeOf(part) / depth;
    const int64_t count = std::min(run.count, rows - firstRow);
    if (count > 0) {
      forEachRun(part, depth, firstRow, {run.first, count}, visit);
      run = {run.first + count, run.count - count};
    }
    firstRow = std::max<int64_t>(0, firstRow - rows);
  }
}

/// Tells which rows of which of the stacked parts of `matrix` make up a panel.
void forEachRun(Value matrix, const MatrixLayout &layout, int64_t panel, RunVisitor visit) {
  const int64_t first = panel % layout.panelsPerCopy() / layout.parts * kPanelColumns;
  const int64_t part = panel / layout.panelsPerCopy() * layout.parts + panel % layout.parts;
  forEachRun(matrix, layout.depth, part * layout.columns + first,
             {0, std::min(kPanelColumns, layout.columns - first)}, visit);
}

[[noreturn]] void failAsDamaged(std::string_view tensor) {
  rlx::fail("tensor {} holds a number that is not finite, or is beyond {:g}. The checkpoint is "
            "damaged.",
            tensor, kGreatestWeight);
}

bool hasFiniteScales(const QuantizedBlock &block) {
  constexpr uint16_t kExponent = 0x7c00; // Of an f16.
  return (block.scale & kExponent) != kExponent && (block.base & kExponent) != kExponent;
}

/// The same source, but failing on numbers that would spoil every result that they touch.
WeightSource checked(const WeightSource &source) {
  auto numbers = [source](std::string_view tensor, int64_t first, std::span<float> out) {
    source.numbers(tensor, first, out);
    if (!areModerate(out))
      failAsDamaged(tensor);
  };
  auto blocks = [source](std::string_view tensor, int64_t first, std::span<QuantizedBlock> out) {
    source.blocks(tensor, first, out);
    if (!std::ranges::all_of(out, hasFiniteScales))
      failAsDamaged(tensor);
  };
  return {numbers, blocks};
}

} // namespace

WeightImage::WeightImage(ModuleOp fused, const hir::Interface &interface,
                         const WeightSource &source)
    : source_(checked(source)), unchecked_(source.numbers), screen_(Screen::of(fused, interface)) {
  fused.walk([&](hir::WeightOp op) {
    int64_t &elements = elements_[op.getTensor()];
    elements = std::max<int64_t>(elements, op.getOffset() + hir::sizeOf(op));
  });
  DenseMap<std::pair<Value, int64_t>, size_t> known;
  fused.walk([&](hir::DispatchOp dispatch) {
    func::FuncOp kernel = hir::kernelOf(dispatch);
    for (OpOperand &input : dispatch->getOpOperands()) {
      if (!hir::isConstantTensor(input.get().getType()))
        continue;
      Operation *reader = *kernel.getArgument(input.getOperandNumber()).user_begin();
      Entry entry{.constant = input.get()};
      if (isa<hir::MinOp, hir::MaxOp>(reader) && input.get().getDefiningOp<hir::WeightOp>())
        entry.openSide = isa<hir::MinOp>(reader) ? 1 : -1;
      uint64_t bytes = cast<ShapedType>(input.get().getType()).getNumElements() * sizeof(float);
      if (auto encode = input.get().getDefiningOp<hir::EncodeOp>()) {
        entry = {encode.getInput(), MatrixLayout::readBy(reader)};
        bytes = entry.matrix->bytes();
      }
      auto lookup = dyn_cast<hir::EmbeddingOp>(reader);
      if (auto experts = dyn_cast<hir::ExpertMatmulOp>(reader))
        bytesPerStep_ += bytes / experts.getExperts() * experts.chosen();
      else if (!lookup)
        bytesPerStep_ += bytes;
      const auto [place, isNew] =
          known.insert({{input.get(), entry.matrix ? entry.matrix->parts : 0}, entries_.size()});
      entryOf_[&input] = place->second;
      if (!isNew)
        continue;
      entry.extent = {size_, bytes};
      entries_.push_back(entry);
      if (lookup && lookup.getByRow())
        sparse_.push_back(entry.extent);
      size_ += llvm::alignTo(bytes, rlx::abi::kAlignment);
    }
  });
  if (screen_) {
    const auto weights = cast<BlockArgument>(screen_->matmul.getWeight());
    Entry entry = entries_[entryOf_.at(&screen_->dispatch->getOpOperand(weights.getArgNumber()))];
    entry.matrix->encoding = Screen::kEncoding;
    entry.extent = {size_, static_cast<uint64_t>(entry.matrix->panels() * screen_->panelBytes())};
    entry.isScreen = true;
    entries_.push_back(entry);
    size_ += entry.extent.size;
  }
}

std::optional<WeightImage::Extent> WeightImage::screenExtent() const {
  return screen_ ? std::optional(entries_.back().extent) : std::nullopt;
}

std::vector<float> WeightImage::evaluate(Value constant) const {
  return interpreter::evaluateConstant(constant, [&](std::string_view name) {
    std::vector<float> numbers(elements_.at(name));
    source_.numbers(name, 0, numbers);
    return numbers;
  });
}

std::vector<float> WeightImage::readBounds(const Entry &entry) const {
  auto weight = entry.constant.getDefiningOp<hir::WeightOp>();
  std::vector<float> bounds(hir::sizeOf(weight));
  unchecked_(weight.getTensor(), weight.getOffset(), bounds);
  if (!llvm::all_of(bounds,
                    [&](float bound) { return bound * entry.openSide >= -kGreatestWeight; }))
    failAsDamaged(weight.getTensor());
  return bounds;
}

std::vector<float> WeightImage::readPanel(const Entry &entry, int64_t panel,
                                          Computed &computed) const {
  const MatrixLayout &matrix = *entry.matrix;
  const int64_t stride = llvm::alignTo(matrix.depth, PanelLayout::of(matrix.encoding).unitDepth);
  std::vector<float> weights(kPanelColumns * stride);
  forEachRun(entry.constant, matrix, panel, [&](Value part, int64_t first, Run run) {
    const std::span out = std::span(weights).subspan(run.first * stride, run.count * matrix.depth);
    if (auto weight = part.getDefiningOp<hir::WeightOp>()) {
      source_.numbers(weight.getTensor(), weight.getOffset() + first, out);
    } else {
      if (!computed.contains(part))
        computed[part] = evaluate(part);
      std::copy_n(computed[part].begin() + first, out.size(), out.begin());
    }
    // Spread the columns out to their padded places, from the back.
    for (int64_t column = run.count - 1; stride > matrix.depth && column >= 0; --column) {
      float *place = out.data() + column * stride;
      std::memmove(place, &out[column * matrix.depth], matrix.depth * sizeof(float));
      std::fill(place + matrix.depth, place + stride, 0.0F);
    }
  });
  return weights;
}

void WeightImage::renderPanel(const Entry &entry, int64_t panel, Computed &computed,
                              std::byte *out) const {
  const MatrixLayout &matrix = *entry.matrix;
  if (!keepsGgufBlocks(matrix.encoding)) {
    std::vector<float> weights = readPanel(entry, panel, computed);
    return entry.isScreen ? screen_->packPanel(weights, out)
                          : packPanel(matrix.encoding, std::span(weights), out);
  }
  const int64_t units = PanelLayout::of(matrix.encoding).units(matrix.depth);
  std::vector<QuantizedBlock> blocks(kPanelColumns * units);
  forEachRun(entry.constant, matrix, panel, [&](Value part, int64_t first, Run run) {
    auto weight = part.getDefiningOp<hir::WeightOp>();
    source_.blocks(weight.getTensor(), weight.getOffset() + first,
                   std::span(blocks).subspan(run.first * units, run.count * units));
  });
  packPanel(matrix.encoding, blocks, out);
}

void WeightImage::render(uint64_t offset, std::span<std::byte> out) const {
  std::vector<std::byte> packed;
  for (const Entry &entry : entries_) {
    const auto [start, size] = entry.extent;
    const uint64_t end = std::min(start + size, offset + out.size());
    if (std::max(start, offset) >= end)
      continue;
    if (!entry.matrix) {
      const std::vector<float> numbers =
          entry.openSide != 0 ? readBounds(entry) : evaluate(entry.constant);
      copyOverlap(std::as_bytes(std::span(numbers)), start, out, offset);
      continue;
    }
    Computed computed;
    packed.resize(size / entry.matrix->panels());
    for (uint64_t panel = (std::max(start, offset) - start) / packed.size();
         start + panel * packed.size() < end; ++panel) {
      renderPanel(entry, panel, computed, packed.data());
      copyOverlap(packed, start + panel * packed.size(), out, offset);
    }
  }
}

} // namespace rlxc
