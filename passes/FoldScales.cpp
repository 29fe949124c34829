// Before:  %n = hir.rms_norm %x, %g          After:  %h = hir.mul %g, 0.25
//          %r = hir.rope %n, %angles                 %n = hir.rms_norm %x, %h
//          %y = hir.mul %r, 0.25                     %y = hir.rope %n, %angles
//
// Only a power of two moves, as it changes no rounding on its way. A product with 1 is dropped.

#include "passes/Forward.h"
#include "passes/Passes.h"

#include <cmath>

using namespace mlir;

namespace rlxc::passes {
namespace {

/// A larger step could push a gain out of the range in which scaling is exact.
constexpr int kMaxExponent = 32;

bool isModestPowerOfTwo(float scale) {
  int exponent = 0;
  return std::frexp(scale, &exponent) == 0.5F && std::abs(exponent) <= kMaxExponent;
}

/// The norm that `value` comes from through any ropes, if nothing else sees the values between.
hir::RmsNormOp privateNormOf(Value value) {
  while (value.hasOneUse()) {
    auto rope = value.getDefiningOp<hir::RopeOp>();
    if (!rope)
      return value.getDefiningOp<hir::RmsNormOp>();
    value = rope.getInput();
  }
  return nullptr;
}

/// Whether `value` could be made to come out scaled.
bool absorb(Value value, float scale) {
  if (scale == 1)
    return true;
  hir::RmsNormOp norm = privateNormOf(value);
  if (!norm || !isModestPowerOfTwo(scale))
    return false;
  OpBuilder builder(norm);
  const Value gain = norm.getGain();
  const Value scalar = hir::ScalarOp::create(builder, norm.getLoc(), scale);
  norm.getGainMutable().assign(
      hir::MulOp::create(builder, norm.getLoc(), gain.getType(), gain, scalar));
  return true;
}

struct FoldScales : ForwardPass<FoldScales> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(FoldScales)

  StringRef getArgument() const override { return "fold-scales"; }
  StringRef getDescription() const override { return "Move exact scales into constants"; }

  static void rewrite(Block &body) {
    for (hir::MulOp mul : llvm::make_early_inc_range(body.getOps<hir::MulOp>())) {
      const std::optional<float> scale = hir::scalarOf(mul.getRhs());
      if (scale && absorb(mul.getLhs(), *scale)) {
        mul.replaceAllUsesWith(Value(mul.getLhs()));
        mul.erase();
      }
    }
  }
};

} // namespace

std::unique_ptr<Pass> createFoldScales() { return std::make_unique<FoldScales>(); }

} // namespace rlxc::passes
