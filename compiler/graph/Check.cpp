// What the passes, the kernels and the runtime assume of a graph, beyond what each op verifies.

#include "compiler/graph/Graph.h"
#include "runtime/core/PlanFormat.h"

#include "mlir/IR/Verifier.h"

#include <numeric>

using namespace mlir;

namespace rlxc::graph {
namespace {

/// With these limits, no product of sizes overflows.
constexpr int64_t kMaxSide = int64_t{1} << 24;
constexpr double kMaxNumbers = 0x1p40;
constexpr int64_t kMaxHeads = 4096;
/// Of a constant that is computed, and so is in memory whole.
constexpr int64_t kMaxComputed = int64_t{1} << 30;
/// The compiler recurses along the ops between two anchors.
constexpr int kMaxChain = 1000;
/// How many independent rows share a step, unless the graph says.
constexpr int64_t kStepRows = 512;

bool areModest(ArrayRef<int64_t> sizes) {
  const auto times = [](double product, int64_t size) {
    return ShapedType::isDynamic(size) ? product : product * std::abs(static_cast<double>(size));
  };
  return std::accumulate(sizes.begin(), sizes.end(), 1.0, times) <= kMaxNumbers;
}

bool isModest(Type type) {
  if (const auto cache = dyn_cast<hir::CacheType>(type))
    return cache.getHeads() <= kMaxHeads && cache.getHeadSize() <= kMaxHeads;
  const auto tensor = dyn_cast<RankedTensorType>(type);
  return !tensor || (areModest(tensor.getShape()) &&
                     (!hir::isRowTensor(tensor) || tensor.getDimSize(1) <= kMaxSide));
}

bool isModest(Operation *op, Attribute attribute) {
  if (const auto sizes = dyn_cast<DenseI64ArrayAttr>(attribute))
    return areModest(sizes.asArrayRef());
  const auto integer = dyn_cast<IntegerAttr>(attribute);
  return !integer || integer.getValue().isSignedIntN(isa<hir::WeightOp>(op) ? 41 : 32);
}

/// Comes before the ops' own verifiers, which multiply sizes.
LogicalResult checkOutline(ModuleOp module) {
  auto forward = module.lookupSymbol<func::FuncOp>(hir::kForward);
  if (!forward || !forward.getBody().hasOneBlock() || forward.getNumResults() != 1 ||
      forward.getNumArguments() != 2 ||
      !llvm::all_of(forward.getArgumentTypes(), llvm::IsaPred<hir::RowsType>) ||
      !hir::isRowTensor(forward.getResultTypes()[0]))
    return (forward ? forward : module.getOperation())
        ->emitError("a model needs the function @forward(%rows: !hir.rows, %asked: !hir.rows) -> "
                    "tensor<?xNxf32>, of one block");
  forward.setPublic();
  for (Operation &op : *module.getBody())
    if (&op != forward)
      return op.emitError("a model holds only @forward. Give the graph as it is before the passes, "
                          "which --emit hir writes");
  for (Operation &op : forward.front()) {
    if (!isa_and_present<hir::HirDialect>(op.getDialect()) && !isa<func::ReturnOp>(op))
      return op.emitOpError("is not an op of hir");
    if (isa<hir::EncodeOp, hir::DispatchOp>(op))
      return op.emitOpError("is made only by the passes. Give the graph as it is before them, "
                            "which --emit hir writes");
    const auto isLarge = [&](NamedAttribute named) { return !isModest(&op, named.getValue()); };
    if (llvm::any_of(op.getResultTypes(), [](Type type) { return !isModest(type); }) ||
        llvm::any_of(op.getAttrDictionary(), isLarge))
      return op.emitOpError() << "is too large: a row holds up to " << kMaxSide
                              << " numbers, a constant 2^40, and a cache " << kMaxHeads
                              << " heads of that size";
  }
  return success();
}

class Checker {
public:
  Checker(models::Model &model, const models::TensorLookup &lookup, const std::string &weightsName)
      : interface_(model.interface), module_(*model.module), lookup_(lookup),
        weightsName_(weightsName), body_(module_.lookupSymbol<func::FuncOp>(hir::kForward).front()),
        all_(body_.getArgument(0)), asked_(body_.getArgument(1)),
        resultWidth_(hir::widthOf(body_.getTerminator()->getOperand(0))) {}

  LogicalResult run() {
    if (failed(gatherInputs()) || failed(completeInterface()))
      return failure();
    for (Operation &op : body_.without_terminator())
      if (failed(checkChain(&op)) || failed(checkRows(&op)) || failed(checkMeaning(&op)))
        return failure();
    OpOperand &result = body_.getTerminator()->getOpOperand(0);
    if (interface_.encoder && !followsFromInput(result.get()))
      return result.getOwner()->emitError("the result does not depend on any input");
    if (rowsOf_.lookup(result.get()) != asked_) {
      OpBuilder builder(result.getOwner());
      result.set(hir::PickOp::create(builder, result.getOwner()->getLoc(), result.get().getType(),
                                     asked_, result.get()));
    }
    return success();
  }

private:
  LogicalResult gatherInputs() {
    llvm::StringMap<int64_t> widths;
    interface_.inputs.clear();
    for (auto input : body_.getOps<hir::InputOp>()) {
      const StringRef name = input.getLabel().value_or("");
      const auto [known, isNew] = widths.try_emplace(name, hir::widthOf(input));
      if (known->second != hir::widthOf(input))
        return input.emitOpError() << "must be " << known->second << " wide, as it was before";
      if (widths.size() > 1 && widths.contains(""))
        return input.emitOpError("and the others each need a name, if one has a name");
      if (isNew && !name.empty())
        interface_.inputs.push_back({name.str(), known->second});
      inputWidth_ += isNew ? known->second : 0;
      if (inputWidth_ > kMaxSide)
        return input.emitOpError() << "makes the inputs wider than " << kMaxSide << " together";
    }
    return success();
  }

  LogicalResult completeInterface() {
    if (!interface_.inputs.empty()) {
      const hir::EncoderInterface encoder = interface_.encoder.value_or(hir::EncoderInterface());
      if (encoder.patch != 0)
        return module_.emitError("named inputs are rows, so hir.encoder cannot have a patch");
      interface_.encoder = encoder;
      interface_.independent =
          !encoder.pooled && !encoder.classRow &&
          llvm::none_of(
              body_, llvm::IsaPred<hir::CacheOp, hir::GatherOp, hir::RotationOp, hir::EmbeddingOp>);
      if (interface_.independent && interface_.context == 0)
        interface_.context = kStepRows;
      if (interface_.output.empty())
        interface_.output = "output";
      if (interface_.output == "__metadata__")
        return module_.emitError("safetensors keeps the name __metadata__ for itself");
    } else if (!interface_.output.empty() || (!interface_.encoder && !readsTokens())) {
      return module_.emitError(
          "a network needs an input with a name, as in: hir.input %rows \"x\"");
    }
    if (interface_.context <= 0 || interface_.context > rlx::format::kMaxContext)
      return module_.emitError() << "hir.context must give the most rows in a sequence, from 1 to "
                                 << rlx::format::kMaxContext;
    if (interface_.givenToken < 0 || interface_.givenToken >= resultWidth_)
      return module_.emitError() << "hir.given_token must be from 0 to " << resultWidth_ - 1;
    return interface_.encoder ? checkEncoder(*interface_.encoder) : success();
  }

  bool followsFromInput(Value value) const {
    DenseSet<Value> given;
    for (Operation &op : body_.without_terminator())
      if (isa<hir::InputOp>(op) ||
          llvm::any_of(op.getOperands(), [&](Value operand) { return given.contains(operand); }))
        given.insert(op.getResult(0));
    return given.contains(value);
  }

  bool readsTokens() const { return !body_.getOps<hir::EmbeddingOp>().empty(); }

  LogicalResult checkEncoder(const hir::EncoderInterface &encoder) {
    const auto [patch, pool] = std::pair(encoder.patch, encoder.pool);
    if (inputWidth_ == 0 || interface_.diffusion)
      return module_.emitError("an encoder needs a hir.input, and cannot have hir.diffusion");
    if (patch < 0 || patch > inputWidth_ || (patch > 0 && 3 * patch * patch != inputWidth_))
      return module_.emitError() << "a patch of " << patch << " by " << patch
                                 << " pixels does not fill an input that is " << inputWidth_
                                 << " wide";
    if (pool < 1 || pool > interface_.context || (patch == 0 && pool != 1))
      return module_.emitError("pool must be from 1 to hir.context, and 1 without a patch");
    const auto holdsSquares = [&](int64_t side) {
      return patch > 0 && side >= patch && side <= kMaxSide && side / patch % pool == 0;
    };
    if ((encoder.height != 0 || encoder.width != 0) &&
        !(holdsSquares(encoder.height) && holdsSquares(encoder.width)))
      return module_.emitError("height and width must each hold whole squares of patches");
    return success();
  }

  LogicalResult checkChain(Operation *op) {
    Chain chain;
    for (const Value operand : op->getOperands())
      chain = std::max(chain, chains_.lookup(operand));
    chain = hir::isAnchor(op) ? Chain(++anchors_, 0) : Chain(chain.first, chain.second + 1);
    chains_[op->getResult(0)] = chain;
    if (chain.second > kMaxChain)
      return op->emitOpError() << "ends a chain of more than " << kMaxChain
                               << " ops without a matmul or attention";
    return success();
  }

  /// An op works on the rows of its first operand, and only `pick` and `gather` join two sets.
  LogicalResult checkRows(Operation *op) {
    if (hir::encodingOf(op->getResult(0).getType()))
      return op->emitOpError("cannot give an encoded tensor");
    if (hir::isConstant(op))
      return success();
    const Value first = op->getOperand(0);
    const Value rows = isa<hir::RowsType>(first.getType()) ? first : rowsOf_.lookup(first);
    rowsOf_[op->getResult(0)] = rows;
    if ((isa<hir::PickOp>(op) && rows != asked_) || (isa<hir::CacheOp>(op) && rows != all_))
      return op->emitOpError() << "must be over " << describe(rows == all_ ? asked_ : all_);
    const Value wanted = isa<hir::PickOp, hir::GatherOp>(op) ? all_ : rows;
    for (const Value operand : op->getOperands())
      if (hir::isRowTensor(operand.getType()) && rowsOf_.lookup(operand) != wanted)
        return op->emitOpError() << "needs operands over " << describe(wanted)
                                 << ", but one is over " << describe(rowsOf_.lookup(operand));
    return success();
  }

  StringRef describe(Value rows) const { return rows == all_ ? "all rows" : "the asked rows"; }

  LogicalResult checkMeaning(Operation *op) {
    if (auto weight = dyn_cast<hir::WeightOp>(op))
      return checkWeight(weight);
    if (auto experts = dyn_cast<hir::ExpertMatmulOp>(op))
      return checkExperts(experts);
    if (hir::isConstant(op) && !isa<hir::StackOp>(op) &&
        hir::sizeOf(op->getResult(0)) > kMaxComputed)
      return op->emitOpError() << "computes a constant of more than " << kMaxComputed << " numbers";
    if (isa<hir::GatherOp>(op) && !interface_.encoder)
      return op->emitOpError("is not for language models");
    // An encoder's tokens count its rows.
    const int64_t tokens = interface_.encoder ? interface_.context : resultWidth_;
    if (auto lookup = dyn_cast<hir::EmbeddingOp>(op); lookup &&
                                                      lookup.getIndex() == hir::Index::Token &&
                                                      hir::shapeOf(lookup.getTable())[0] < tokens)
      return op->emitOpError() << "needs a table of " << tokens << " rows, one for each "
                               << (interface_.encoder ? "position" : "logit");
    return success();
  }

  static LogicalResult checkExperts(hir::ExpertMatmulOp op) {
    Value routes = op.getRoutes();
    if (auto pick = routes.getDefiningOp<hir::PickOp>())
      routes = pick.getInput();
    auto route = routes.getDefiningOp<hir::RouteOp>();
    if (!route || std::cmp_not_equal(hir::widthOf(route.getScores()), op.getExperts()))
      return op.emitOpError() << "needs routes from a hir.route among " << op.getExperts()
                              << " experts";
    for (Operation *user : op.getWeight().getUsers())
      if (auto other = dyn_cast<hir::ExpertMatmulOp>(user);
          !other || other.getExperts() != op.getExperts())
        return op.emitOpError("cannot share its weight with another kind of op");
    return success();
  }

  LogicalResult checkWeight(hir::WeightOp op) {
    if (weightsName_.empty())
      return op.emitError() << "tensor " << op.getTensor() << " needs a file. Give --weights";
    const std::optional<models::TensorInfo> info = lookup_(op.getTensor());
    if (!info)
      return op.emitError() << weightsName_ << " has no tensor " << op.getTensor();
    const ArrayRef<int64_t> shape = op.getWhole().value_or(hir::shapeOf(op));
    if (!shape.equals(info->shape))
      return op.emitError() << "tensor " << op.getTensor() << " has shape ["
                            << ArrayRef(info->shape) << "] in " << weightsName_
                            << ", but the graph calls for [" << shape << "]";
    const int64_t offset = op.getOffset();
    if (offset + hir::sizeOf(op) > ShapedType::getNumElements(shape))
      return op.emitOpError() << "reaches past the end of " << op.getTensor();
    // Quantized blocks can be kept only in whole rows.
    const bool isKept = hir::isFloat(info->stored) ||
                        (hir::widthOf(op) == shape.back() && offset % shape.back() == 0);
    op.setStored(isKept ? info->stored : hir::Encoding::F32);
    return success();
  }

  /// The number of the last anchor that a value depends on, and the most ops since.
  using Chain = std::pair<int, int>;

  hir::Interface &interface_;
  ModuleOp module_;
  const models::TensorLookup &lookup_;
  const std::string &weightsName_;
  Block &body_;
  const Value all_;
  const Value asked_;
  const int64_t resultWidth_;
  int64_t inputWidth_ = 0;
  int anchors_ = 0;
  DenseMap<Value, Chain> chains_;
  DenseMap<Value, Value> rowsOf_;
};

} // namespace

void check(models::Model &model, const std::string &name, const models::TensorLookup &lookup,
           const std::string &weightsName) {
  diagnose(*model.module->getContext(), name, [&] {
    return success(succeeded(checkOutline(*model.module)) && succeeded(verify(*model.module)) &&
                   succeeded(Checker(model, lookup, weightsName).run()));
  });
}

void joinInputs(const models::Model &model) {
  llvm::StringMap<int64_t> offsets;
  int64_t width = 0;
  for (const hir::Port &input : model.interface.inputs)
    offsets[input.name] = std::exchange(width, width + input.width);
  if (offsets.size() < 2)
    return;
  DenseMap<Value, Value> wholeOver;
  model.module.get().walk([&](hir::InputOp input) {
    OpBuilder builder(input);
    Value &whole = wholeOver[input.getRows()];
    if (!whole)
      whole =
          hir::InputOp::create(builder, input.getLoc(), hir::rowTensor(builder.getContext(), width),
                               input.getRows(), StringAttr());
    input.replaceAllUsesWith(Value(hir::SliceOp::create(builder, input.getLoc(), input.getType(),
                                                        whole, offsets.at(*input.getLabel()))));
    input.erase();
  });
}

} // namespace rlxc::graph
