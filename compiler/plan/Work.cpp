#include "compiler/plan/Work.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;
namespace fb = rlx::fb;

namespace rlxc {
namespace {

/// The first of the checkpoint's tensors that a constant is made from, if any.
hir::WeightOp firstWeight(ValueRange values) {
  for (const Value value : values) {
    if (!hir::isConstantTensor(value.getType()))
      continue;
    if (auto weight = value.getDefiningOp<hir::WeightOp>())
      return weight;
    if (hir::WeightOp weight = firstWeight(value.getDefiningOp()->getOperands()))
      return weight;
  }
  return {};
}

/// The number in the name of the first weight that a dispatch reads, as in "layers.3.mlp", or -1.
/// A dispatch that reads none, or that sums experts, is in the layer of the one before it.
int layerOf(hir::DispatchOp dispatch) {
  for (Operation *op = dispatch; op; op = op->getPrevNode()) {
    auto candidate = dyn_cast<hir::DispatchOp>(op);
    hir::WeightOp weight = candidate ? firstWeight(op->getOperands()) : nullptr;
    if (!weight || !hir::kernelOf(candidate).getOps<hir::CombineOp>().empty())
      continue;
    for (const StringRef part : llvm::split(weight.getTensor(), '.'))
      if (int layer = 0; llvm::to_integer(part, layer, 10))
        return layer;
    break;
  }
  return -1;
}

fb::Arithmetic arithmeticOf(hir::Encoding encoding, const cpu::Machine &machine) {
  if (encoding == hir::Encoding::BF16)
    return machine.bf16Dot ? fb::Arithmetic::Bf16 : fb::Arithmetic::F32;
  return hir::isFloat(encoding) ? fb::Arithmetic::F32 : fb::Arithmetic::Int8;
}

uint64_t positionBytes(Value cache) {
  return CacheLayout(cast<hir::CacheType>(cache.getType())).bytes / rlx::abi::kPagePositions;
}

std::vector<fb::PlainResult> plainResults(Block &kernel) {
  std::vector<fb::PlainResult> results;
  for (OpOperand &returned : kernel.getTerminator()->getOpOperands()) {
    const Value value = returned.get();
    if (!hir::isRowTensor(value.getType()) || hir::encodingOf(value.getType()))
      continue;
    auto scaled = value.getDefiningOp<hir::MulOp>(); // As by Gemma 4's layer scalar.
    const bool byScalar = scaled && hir::shapeOf(scaled.getRhs()).empty();
    auto sum = (byScalar ? scaled.getLhs() : value).getDefiningOp<hir::AddOp>();
    // The kernel's first argument is its set of rows, which is not an operand.
    results.emplace_back(kernel.getNumArguments() - 1 + returned.getOperandNumber(),
                         hir::widthOf(value), sum && hir::isRowTensor(sum.getRhs().getType()));
  }
  return results;
}

} // namespace

flatbuffers::Offset<fb::Work> describeWork(flatbuffers::FlatBufferBuilder &out,
                                           hir::DispatchOp dispatch, cpu::Target &target,
                                           const WeightImage &weights) {
  Block &kernel = hir::kernelOf(dispatch).front();
  uint64_t weightBytes = 0;
  uint64_t rowBytes = 0;
  for (OpOperand &input : dispatch.getInputsMutable()) {
    const Value value = input.get();
    if (hir::isRowTensor(value.getType()))
      rowBytes += target.rowBytes(value);
    if (!hir::isConstantTensor(value.getType()))
      continue;
    Operation *reader = *kernel.getArgument(input.getOperandNumber()).user_begin();
    if (isa<hir::EmbeddingOp>(reader))
      rowBytes += weights.extentOf(input).size / hir::shapeOf(value)[0];
    else if (!isa<hir::ExpertMatmulOp>(reader))
      weightBytes += weights.extentOf(input).size;
  }
  for (const Value result : dispatch.getResults())
    rowBytes +=
        hir::isRowTensor(result.getType()) ? target.rowBytes(result) : positionBytes(result);

  hir::Encoding encoding = hir::Encoding::F32;
  uint64_t multiplyAdds = 0;
  for (Operation &op : kernel)
    if (isa<hir::MatmulOp, hir::ExpertMatmulOp>(op)) {
      encoding = *hir::encodingOf(op.getOperand(1).getType());
      multiplyAdds += hir::widthOf(op.getResult(0)) * hir::widthOf(op.getOperand(1));
    }
  std::optional<fb::Attention> attention;
  bool looksAhead = false;
  for (auto op : kernel.getOps<hir::AttentionOp>()) {
    const hir::CacheType cache = op.getCache().getType();
    encoding = cache.getEncoding();
    looksAhead = op.getLookAhead();
    attention.emplace(std::min<uint64_t>(op.getWindow().value_or(0), INT32_MAX),
                      hir::widthOf(op) / cache.getHeadSize(), cache.getHeadSize(),
                      positionBytes(op.getCache()));
  }
  const std::vector<fb::PlainResult> results = plainResults(kernel);
  return fb::CreateWorkDirect(out, layerOf(dispatch), arithmeticOf(encoding, target.machine),
                              weightBytes, rowBytes, multiplyAdds,
                              attention ? &*attention : nullptr, &results, looksAhead);
}

} // namespace rlxc
