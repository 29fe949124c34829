// Before:  %n = hir.rms_norm %x, %g          After:  %n = hir.dispatch @rms_norm[%rows] (%x, %g)
//          %h = hir.matmul %n, %w                    %a = hir.dispatch @matmul[%rows] (%n, %w)
//          %a = hir.activation silu %h
//
// An anchor takes with it the pointwise ops that follow from its result. Whatever else stands
// between two anchors works on one row at a time, and becomes one kernel.

#include "passes/Passes.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/Pass/Pass.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace rlxc::passes {
namespace {

/// The most equal slices of a matmul's result that its kernel computes side by side.
constexpr int64_t kMaxParts = 4;

struct Group {
  Value rows;
  Operation *anchor = nullptr;
  SmallVector<Operation *> ops;
};

bool fitsEpilogue(Operation *op) {
  return op->hasTrait<hir::Pointwise>() || isa<hir::EncodeOp>(op);
}

/// Whether `slice` is one of the equal parts of a matmul, such as gate and up, that are only
/// combined pointwise.
bool isPart(hir::SliceOp slice) {
  const Value whole = slice.getInput();
  const int64_t width = hir::widthOf(slice);
  if (!whole.getDefiningOp<hir::MatmulOp>() || hir::widthOf(whole) % width != 0 ||
      hir::widthOf(whole) / width > kMaxParts)
    return false;
  return llvm::all_of(whole.getUsers(), [&](Operation *user) {
    auto other = dyn_cast<hir::SliceOp>(user);
    return other && hir::widthOf(other) == width && other.getOffset() % width == 0 &&
           llvm::all_of(other->getUsers(), fitsEpilogue);
  });
}

/// Attention finishes one head at a time, so it can encode only groups that lie within a head.
bool canFollow(Operation *anchor, Operation *op) {
  if (isa<hir::ExpertMatmulOp>(anchor))
    return op->hasTrait<hir::Pointwise>();
  if (auto slice = dyn_cast<hir::SliceOp>(op))
    return isPart(slice);
  auto attention = dyn_cast<hir::AttentionOp>(anchor);
  if (const auto encoding = hir::encodingOf(op->getResult(0).getType()); encoding && attention)
    return attention.getCache().getType().getHeadSize() % hir::groupSizeOf(*encoding) == 0;
  return fitsEpilogue(op);
}

/// Whether `op` is an expert matmul that differs from the group's only in its weights.
bool isSibling(const Group &group, Operation *op) {
  auto first = dyn_cast_if_present<hir::ExpertMatmulOp>(group.anchor);
  auto next = dyn_cast<hir::ExpertMatmulOp>(op);
  return first && next && first.getInput() == next.getInput() &&
         first.getRoutes() == next.getRoutes() && first.getExperts() == next.getExperts() &&
         first.getWeight().getType() == next.getWeight().getType() &&
         llvm::count_if(group.ops, hir::isAnchor) < kMaxParts;
}

/// Attention reads its queries in place, so a pick that only it uses costs nothing there.
bool isQueryPick(Operation *op) {
  return isa_and_present<hir::PickOp>(op) && op->hasOneUse() &&
         isa<hir::AttentionOp>(*op->user_begin());
}

class Grouping {
public:
  std::vector<Group> run(Block &body) {
    for (Operation &op : body.without_terminator())
      if (!hir::isConstant(&op) && !isa<hir::DispatchOp>(op) && !isQueryPick(&op))
        place(&op);
    return std::move(groups_);
  }

private:
  void place(Operation *op) {
    const Value rows = rowsOf(op);
    if (!groups_.empty() && isSibling(groups_.back(), op))
      return add(op, groups_.size() - 1);
    if (hir::isAnchor(op)) {
      groups_.push_back({rows, op});
      for (const Value operand : op->getOperands())
        if (isQueryPick(operand.getDefiningOp()))
          add(operand.getDefiningOp(), groups_.size() - 1);
      return add(op, groups_.size() - 1);
    }
    const std::optional<size_t> producer = lastProducer(op);
    if (producer && groups_[*producer].anchor && canFollow(groups_[*producer].anchor, op))
      return add(op, *producer);
    // A gather reads other rows than its own, which must all be finished.
    const bool waits = isa<hir::GatherOp>(op) && producer == groups_.size() - 1;
    if (groups_.empty() || groups_.back().anchor || groups_.back().rows != rows || waits)
      groups_.push_back({rows});
    add(op, groups_.size() - 1);
  }

  void add(Operation *op, size_t group) {
    groups_[group].ops.push_back(op);
    groupOf_[op] = group;
  }

  /// As hir::rowsOf, but stopping at the first op that has a group.
  Value rowsOf(Operation *op) const {
    const Value first = op->getOperand(0);
    if (isa<hir::RowsType>(first.getType()))
      return first;
    const auto found = groupOf_.find(first.getDefiningOp());
    return found == groupOf_.end() ? rowsOf(first.getDefiningOp()) : groups_[found->second].rows;
  }

  std::optional<size_t> lastProducer(Operation *op) const {
    std::optional<size_t> last;
    for (const Value operand : op->getOperands())
      if (const auto found = groupOf_.find(operand.getDefiningOp()); found != groupOf_.end())
        last = std::max(last.value_or(0), found->second);
    return last;
  }

  std::vector<Group> groups_;
  DenseMap<Operation *, size_t> groupOf_;
};

/// A name for profiles, such as "matmul_4096x640_gelu_tanh".
std::string nameOf(const Group &group) {
  SetVector<StringRef> names;
  const auto addSized = [&](Operation *op, StringRef name, int64_t outputs) {
    const int64_t depth = hir::widthOf(op->getOperand(1));
    names.insert(StringAttr::get(op->getContext(), name + Twine(outputs) + "x" + Twine(depth)));
  };
  for (Operation *op : group.ops) {
    if (auto matmul = dyn_cast<hir::MatmulOp>(op)) {
      addSized(op, "matmul_", hir::widthOf(matmul));
    } else if (auto experts = dyn_cast<hir::ExpertMatmulOp>(op)) {
      addSized(op, "experts_", hir::widthOf(experts) / experts.chosen());
    } else if (auto activation = dyn_cast<hir::ActivationOp>(op)) {
      names.insert(hir::stringifyActivation(activation.getKind()));
    } else if (!isa<hir::SliceOp, hir::MulOp, hir::MinOp, hir::MaxOp, hir::EncodeOp, hir::PickOp,
                    hir::InputOp, hir::SpliceOp>(op)) {
      names.insert(op->getName().stripDialect());
    }
  }
  return names.empty() ? "copy" : llvm::join(names, "_");
}

/// Moves a group into a function of its own, and dispatches that before `end`.
void outline(const Group &group, SymbolTable &symbols, Operation *end) {
  const SmallPtrSet<Operation *, 16> inside(group.ops.begin(), group.ops.end());
  SetVector<Value> arguments;
  SetVector<Operation *> scalars;
  SmallVector<Value> results;
  arguments.insert(group.rows);
  for (Operation *op : group.ops) {
    for (const Value operand : op->getOperands()) {
      if (hir::scalarOf(operand))
        scalars.insert(operand.getDefiningOp());
      else if (!inside.contains(operand.getDefiningOp()))
        arguments.insert(operand);
    }
    const bool escapes =
        llvm::any_of(op->getUsers(), [&](Operation *user) { return !inside.contains(user); });
    if (escapes || isa<hir::CacheOp>(op))
      results.push_back(op->getResult(0));
  }

  OpBuilder builder(end->getContext());
  const Location location = group.ops.front()->getLoc();
  const ValueRange operands = arguments.getArrayRef();
  auto kernel = func::FuncOp::create(location, nameOf(group),
                                     builder.getFunctionType(operands, ValueRange(results)));
  kernel.setPrivate();
  symbols.insert(kernel);
  builder.setInsertionPointToStart(kernel.addEntryBlock());
  IRMapping mapping;
  mapping.map(operands, kernel.getArguments());
  for (Operation *op : llvm::concat<Operation *const>(scalars, group.ops))
    builder.clone(*op, mapping);
  func::ReturnOp::create(builder, location,
                         llvm::map_to_vector(results, [&](Value v) { return mapping.lookup(v); }));

  builder.setInsertionPoint(end);
  auto dispatch = hir::DispatchOp::create(builder, location, kernel.getResultTypes(),
                                          kernel.getName(), group.rows, operands.drop_front());
  for (auto [before, after] : llvm::zip(results, dispatch.getResults()))
    before.replaceAllUsesWith(after);
  for (Operation *op : llvm::reverse(group.ops))
    op->erase();
  for (Operation *scalar : scalars)
    if (scalar->use_empty())
      scalar->erase();
}

struct Fuse : PassWrapper<Fuse, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(Fuse)

  StringRef getArgument() const override { return "fuse"; }
  StringRef getDescription() const override { return "Group ops into kernels"; }

  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    auto forward = symbols.lookup<func::FuncOp>(hir::kForward);
    if (!forward || forward.empty())
      return;
    Block &body = forward.front();
    for (const Group &group : Grouping().run(body))
      outline(group, symbols, body.getTerminator());
  }
};

} // namespace

std::unique_ptr<Pass> createFuse() { return std::make_unique<Fuse>(); }

} // namespace rlxc::passes
