#include "compiler/codegen/Math.h"

#include <numbers>

namespace rlxc::ir {
namespace {

/// Adding these leaves a number's nearest integer in the low bits of the sum.
constexpr double kRounder = 0x1.8p23;
constexpr double kDoubleRounder = 0x1.8p52;

Val bitsOf(Val x) { return bitcast(x, i32[x.lanes()]); }
Val floatOf(Val bits) { return bitcast(bits, f32[bits.lanes()]); }

/// Coefficients go from the highest power down.
Val polynomial(Val x, llvm::ArrayRef<double> coefficients) {
  Val sum = coefficients.front();
  for (const double coefficient : coefficients.drop_front())
    sum = mulAdd(sum, x, coefficient);
  return sum;
}

/// Drops `count` low bits, rounding to nearest even.
Val dropBits(Val bits, int count) {
  return (bits + ((1 << (count - 1)) - 1) + ((bits >> count) & 1)) >> count;
}

} // namespace

Val abs(Val x) { return floatOf(bitsOf(x) & INT32_MAX); }

Val roundToInt(Val x) { return bitsOf(x + kRounder) - bitsOf(kRounder); }

Val exp(Val x) {
  // x = n·ln 2 + r, with ln 2 in two parts so that n times the first is exact.
  constexpr double kLn2High = 0x1.62ep-1;
  x = min(max(x, -88.0), 88.0);
  const Val biased = mulAdd(x, std::numbers::log2e, kRounder + 127);
  const Val n = biased - (kRounder + 127);
  const Val r = mulAdd(n, kLn2High - std::numbers::ln2, mulAdd(n, -kLn2High, x));
  const Val series = polynomial(r, {1.0 / 720, 1.0 / 120, 1.0 / 24, 1.0 / 6, 0.5, 1, 1});
  return series * floatOf(bitsOf(biased) << 23);
}

Val tanh(Val x) { return 1.0 - 2.0 / (exp(x + x) + 1.0); }

Val sigmoid(Val x) { return 1.0 / (exp(0.0 - x) + 1.0); }

Val silu(Val x) { return x / (exp(0.0 - x) + 1.0); }

Val gelu(Val x) {
  // The normal distribution's tail beyond |x|, by Abramowitz and Stegun 26.2.17, within 7.5e-8.
  constexpr double kDensity = std::numbers::inv_sqrtpi / std::numbers::sqrt2;
  const Val size = abs(x);
  const Val t = 1.0 / mulAdd(size, 0.2316419, 1.0);
  const Val series =
      polynomial(t, {1.330274429 * kDensity, -1.821255978 * kDensity, 1.781477937 * kDensity,
                     -0.356563782 * kDensity, 0.319381530 * kDensity});
  return max(x, 0.0) - series * (t * size) * exp(x * x * -0.5);
}

Val geluTanh(Val x) {
  // (1 + tanh u) / 2 is the logistic function of 2u, where u = √(2/π)·(x + 0.044715·x³).
  constexpr double kScale = -2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return x / (exp(x * mulAdd(x * x, kScale * 0.044715, kScale)) + 1.0);
}

Val softcap(Val x, float cap) { return tanh(x * (1.0 / cap)) * cap; }

CosSin cosSin(Val angle) {
  // Whole quarter turns are taken out in f64, which leaves at most π/4.
  const Val quarters = convert(angle, f64) * (2 / std::numbers::pi);
  const Val rounded = quarters + kDoubleRounder;
  const Val quadrant = convert(bitcast(rounded, i64[angle.lanes()]), i32);
  const Val r = convert((quarters - (rounded - kDoubleRounder)) * (std::numbers::pi / 2), f32);
  const Val square = r * r;
  const Val cos = polynomial(square, {-1.0 / 3628800, 1.0 / 40320, -1.0 / 720, 1.0 / 24, -0.5, 1});
  const Val sin = polynomial(square, {1.0 / 362880, -1.0 / 5040, 1.0 / 120, -1.0 / 6, 1}) * r;
  auto sineIn = [&](Val turn) {
    return floatOf(bitsOf(select(equal(turn & 1, 0), sin, cos)) ^ ((turn & 2) << 30));
  };
  return {sineIn(quadrant + 1), sineIn(quadrant)};
}

Val toBf16(Val x) { return convert(dropBits(bitsOf(x), 16), i16); }

Val fromBf16(Val bits) { return floatOf(zeroExtend(bits, i32) << 16); }

// Without an instruction, an f16's magnitude is an f32's bits, shifted, at 2⁻¹¹² of its value.

Val toF16(Val x) {
  x = min(max(x, -65504.0), 65504.0);
  if (Program::current().capabilities.halfConversion)
    return bitcast(convert(x, f16), i16[x.lanes()]);
  return convert(dropBits(bitsOf(abs(x) * 0x1p-112), 13) | ((bitsOf(x) >> 16) & 0x8000), i16);
}

Val fromF16(Val bits) {
  if (Program::current().capabilities.halfConversion)
    return convert(bitcast(bits, f16[bits.lanes()]), f32);
  const Val wide = zeroExtend(bits, i32);
  return floatOf(((wide & 0x7fff) << 13) | ((wide & 0x8000) << 16)) * 0x1p112;
}

} // namespace rlxc::ir
