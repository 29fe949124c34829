// Before:  %y = hir.matmul %x, %w
// After:   %p = hir.encode %w : ... -> tensor<8x4xf32, #hir.encoding<bf16>>
//          %e = hir.encode %x : ... -> tensor<?x4xf32, #hir.encoding<bf16>>
//          %y = hir.matmul %e, %p
//
// Each `encode` follows the op that makes its input, so that the two are fused. A tied embedding
// and head share one.

#include "passes/Passes.h"

#include "mlir/Pass/Pass.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;

namespace rlxc::passes {
namespace {

using hir::Encoding;

/// A table of this many numbers that no matmul shares, such as one of positions, costs too little
/// to be worth quantizing.
constexpr int64_t kSmallTable = 1 << 23;

bool isOnlyLookedUp(Value table) {
  return llvm::all_of(table.getUsers(), llvm::IsaPred<hir::EmbeddingOp>);
}

/// Whether a value reaches a cache or the model's result without passing another anchor.
bool feedsCacheOrResult(Value value) {
  SetVector<Operation *> reached(value.user_begin(), value.user_end());
  for (size_t index = 0; index < reached.size(); ++index) {
    if (isa<hir::CacheOp, func::ReturnOp>(reached[index]))
      return true;
    if (!hir::isAnchor(reached[index]))
      reached.insert_range(reached[index]->getUsers());
  }
  return false;
}

/// At q4 the matrices that lose the most for their size keep 6 bits: the embedding, the head, and
/// those that make keys and values.
Encoding encodingAt(std::optional<Encoding> precision, Operation *reader) {
  const Value matrix = reader->getOperand(1);
  if (isa<hir::MatmulOp>(reader) && hir::isRouter(reader))
    return Encoding::F32;
  auto lookup = dyn_cast<hir::EmbeddingOp>(reader);
  if (!precision || (!hir::isFloat(*precision) && lookup && lookup.getByRow() &&
                     hir::sizeOf(matrix) <= kSmallTable))
    return hir::storedEncoding(matrix);
  const bool sensitive = precision == Encoding::Q4 && !isa<hir::ExpertMatmulOp>(reader) &&
                         (lookup || feedsCacheOrResult(reader->getResult(0)));
  return sensitive ? Encoding::Q6 : *precision;
}

class ChooseEncodings : public PassWrapper<ChooseEncodings, OperationPass<ModuleOp>> {
public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(ChooseEncodings)

  explicit ChooseEncodings(std::optional<Encoding> precision) {
    if (precision)
      precision_ = hir::stringifyEncoding(*precision).str();
  }
  ChooseEncodings(const ChooseEncodings &other) : PassWrapper(other) {}

  StringRef getArgument() const override { return "choose-encodings"; }
  StringRef getDescription() const override { return "Give weights and caches their encodings"; }

  void runOnOperation() override {
    const std::optional<Encoding> precision = hir::symbolizeEncoding(precision_);
    if (!precision && !precision_.empty()) {
      getOperation().emitError() << "unknown precision '" << precision_ << "'";
      return signalPassFailure();
    }
    encoded_.clear();
    getOperation().walk([](hir::EmbeddingOp op) { op.setByRow(isOnlyLookedUp(op.getTable())); });
    // Keys and values are floats like the weights that they last came through, or else bf16.
    Encoding recent = precision.value_or(Encoding::F32);
    getOperation().walk([&](Operation *op) {
      if (auto cache = dyn_cast<hir::CacheOp>(op)) {
        const hir::CacheType type = cache.getType();
        cache.getResult().setType(
            hir::CacheType::get(&getContext(), type.getHeads(), type.getHeadSize(),
                                hir::isFloat(recent) ? recent : Encoding::BF16));
      } else if (isa<hir::MatmulOp, hir::ExpertMatmulOp, hir::EmbeddingOp>(op)) {
        OpOperand &matrix = op->getOpOperand(1);
        if (hir::encodingOf(matrix.get().getType()))
          return;
        recent = encodingAt(precision, op);
        encode(matrix, recent);
        auto experts = dyn_cast<hir::ExpertMatmulOp>(op);
        if (isa<hir::MatmulOp>(op) || (experts && experts.sharesInput()))
          encode(op->getOpOperand(0), recent);
      }
    });
  }

private:
  void encode(OpOperand &use, Encoding encoding) {
    const Value plain = use.get();
    Value &encoded = encoded_[{plain, encoding}];
    if (!encoded) {
      OpBuilder builder(&getContext());
      builder.setInsertionPointAfterValue(plain);
      encoded = hir::EncodeOp::create(builder, plain.getLoc(),
                                      hir::withEncoding(plain.getType(), encoding), plain);
    }
    use.set(encoded);
  }

  Option<std::string> precision_{*this, "precision",
                                 llvm::cl::desc("The encoding of all weight matrices")};
  DenseMap<std::pair<Value, Encoding>, Value> encoded_;
};

} // namespace

std::unique_ptr<Pass> createChooseEncodings(std::optional<Encoding> precision) {
  return std::make_unique<ChooseEncodings>(precision);
}

} // namespace rlxc::passes
