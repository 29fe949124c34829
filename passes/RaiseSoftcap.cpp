// Before:  %a = hir.mul %x, (1 / c)          After:  %y = hir.softcap %x cap c
//          %t = hir.activation tanh %a
//          %y = hir.mul %t, c

#include "passes/Forward.h"
#include "passes/Passes.h"

#include <cfloat>
#include <cmath>

using namespace mlir;

namespace rlxc::passes {
namespace {

/// Whether two numbers could be c and 1 / c, each rounded to f32.
bool areReciprocal(double a, double b) { return std::abs(a * b - 1) <= FLT_EPSILON; }

void raise(hir::MulOp outer) {
  auto tanh = outer.getLhs().getDefiningOp<hir::ActivationOp>();
  if (!tanh || tanh.getKind() != hir::Activation::Tanh || !tanh->hasOneUse())
    return;
  auto inner = tanh.getInput().getDefiningOp<hir::MulOp>();
  const float cap = hir::scalarOf(outer.getRhs()).value_or(0);
  if (!inner || cap <= 0 || !areReciprocal(cap, hir::scalarOf(inner.getRhs()).value_or(0)))
    return;
  OpBuilder builder(outer);
  const Value capped = hir::SoftcapOp::create(builder, outer.getLoc(), outer.getType(),
                                              inner.getLhs(), builder.getF32FloatAttr(cap));
  outer.replaceAllUsesWith(capped);
}

struct RaiseSoftcap : ForwardPass<RaiseSoftcap> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(RaiseSoftcap)

  StringRef getArgument() const override { return "raise-softcap"; }
  StringRef getDescription() const override { return "Recognise softcap as mul, tanh, mul"; }

  static void rewrite(Block &body) {
    for (const hir::MulOp mul : body.getOps<hir::MulOp>())
      raise(mul);
  }
};

} // namespace

std::unique_ptr<Pass> createRaiseSoftcap() { return std::make_unique<RaiseSoftcap>(); }

} // namespace rlxc::passes
