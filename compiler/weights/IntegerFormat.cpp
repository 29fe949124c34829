#include "compiler/weights/IntegerFormat.h"

#include "compiler/import/QuantizedBlock.h"

namespace rlxc {
namespace {

/// Spaced for the bell curve that rotated weights follow. They are lopsided because a scale may be
/// negative, which gives each group two sets of levels to choose from.
constexpr std::array<int8_t, 16> kQ4Levels = {-32, -25, -19, -15, -12, -9, -6, -3,
                                              0,   3,   6,   9,   12,  16, 21, 27};

IntegerFormat rotated(int bits, int zeroPoint, int chainDepth, int normLimit) {
  return {.bits = bits,
          .zeroPoint = zeroPoint,
          .table = bits == 4 ? kQ4Levels : std::span<const int8_t>(),
          .unitDepth = 64,
          .rotated = true,
          .chainDepth = chainDepth,
          .normLimit = normLimit};
}

IntegerFormat describe(hir::Encoding encoding) {
  using enum hir::Encoding;
  switch (encoding) {
  case Q8:
    return rotated(8, 128, 32, 196);
  case Q6:
    return rotated(6, 32, 64, 100);
  case Q4:
    return rotated(4, 32, 64, 100);
  case Q8_0:
    return {.bits = 8, .zeroPoint = 128, .chainDepth = IntegerFormat::kStepDepth};
  case Q4_0:
    return {.bits = 4, .zeroPoint = 8};
  case Q5_0:
    return {.bits = 5, .zeroPoint = 16};
  case Q4_1:
  case Q5_1:
    return {.bits = encoding == Q4_1 ? 4 : 5, .hasBase = true};
  case Q4_K:
  case Q5_K:
    return {.bits = encoding == Q4_K ? 4 : 5, .hasBase = true, .unitDepth = 256};
  case Q6_K:
    return {.bits = 6, .zeroPoint = 32, .unitDepth = 256, .chainDepth = 16};
  case IQ4_NL:
    return {
        .bits = 4, .zeroPoint = 128, .table = kIq4Levels, .chainDepth = IntegerFormat::kStepDepth};
  case F32:
  case F16:
  case BF16:
    break;
  }
  llvm_unreachable("not an integer encoding");
}

} // namespace

IntegerFormat IntegerFormat::of(hir::Encoding encoding) {
  IntegerFormat format = describe(encoding);
  format.groupDepth = hir::groupSizeOf(encoding);
  return format;
}

IntegerFormat::Field IntegerFormat::lowField(int step) const {
  if (bits == 8)
    return {planesOffset() + step * kPlaneBytes, 0, 8};
  const int highPlanes = bits == 4 ? 0 : step * (bits - 4) / 8 + 1;
  return {planesOffset() + (step / 2 + highPlanes) * kPlaneBytes, step % 2 * 4, 4};
}

IntegerFormat::Field IntegerFormat::highField(int step) const {
  const int count = bits % 4;
  if (count == 0)
    return {};
  const int stepsPerPlane = 8 / count;
  return {lowField(step - step % stepsPerPlane).offset - kPlaneBytes, step * count % 8, count};
}

} // namespace rlxc
