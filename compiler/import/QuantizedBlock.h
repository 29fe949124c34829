#pragma once

#include <array>
#include <cstdint>

namespace rlxc {

/// One block of a quantized row, unpacked but not decoded. Weight i, which is in group g, is
///
///     scale · groupScales[g] · level(codes[i]) + base · groupBases[g]
///
/// A level is the code less a zero point, or for IQ4_NL an entry of kIq4Levels. Types without
/// scales for each group leave those at 1, and types without a base leave that at 0.
///
/// | Type       | Weights | Group | Codes  | Zero point | Base  |
/// |------------|---------|-------|--------|------------|-------|
/// | Q8_0       | 32      | 32    | 0..255 | 128        |       |
/// | Q4_0, Q5_0 | 32      | 32    | 4, 5 b | 8, 16      |       |
/// | Q4_1, Q5_1 | 32      | 32    | 4, 5 b | 0          | m     |
/// | IQ4_NL     | 32      | 32    | 4 b    |            |       |
/// | Q4_K, Q5_K | 256     | 32    | 4, 5 b | 0          | −dmin |
/// | Q6_K       | 256     | 16    | 6 b    | 32         |       |
struct QuantizedBlock {
  std::array<uint8_t, 256> codes;
  /// The bits of f16 numbers.
  uint16_t scale = 0;
  uint16_t base = 0;
  std::array<int8_t, 16> groupScales = {1};
  std::array<int8_t, 16> groupBases = {1};
};

inline constexpr std::array<int8_t, 16> kIq4Levels = {-127, -104, -83, -65, -49, -35, -22, -10,
                                                      1,    13,   25,  38,  53,  69,  89,  113};

} // namespace rlxc
