// Rows are resized first and rounded to 8 bits, and then columns, as in PyTorch and Pillow. Both
// passes add up weighted vectors of 16 bytes: the first transposes strips of 16 rows for that, so
// that a vector holds one sample of each row.

#include "runtime/image/Resize.h"

#include "runtime/image/Taps.h"

#include <algorithm>
#include <array>
#include <cstring>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace rlx {
namespace {

constexpr int kLanes = 16;
/// Output columns are done in bands, which bounds the memory between the passes.
constexpr int kBandWidth = 128;

using Samples = uint8_t __attribute__((vector_size(kLanes)));
using Shorts = int16_t __attribute__((vector_size(kLanes)));
using Sums = int32_t __attribute__((vector_size(kLanes)));
using Square = std::array<Samples, kLanes>;

Samples zipLow(Samples a, Samples b) {
  return __builtin_shufflevector(a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
}

Samples zipHigh(Samples a, Samples b) {
  return __builtin_shufflevector(a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15,
                                 31);
}

/// Lane i is a[2i] * b[2i] + a[2i + 1] * b[2i + 1].
Sums multiplyPairs(Shorts a, Shorts b) {
#ifdef __SSE2__
  return Sums(_mm_madd_epi16(__m128i(a), __m128i(b)));
#else
  return (Sums(a) << 16 >> 16) * (Sums(b) << 16 >> 16) + (Sums(a) >> 16) * (Sums(b) >> 16);
#endif
}

/// The sum of `inputs[j * step] * weights[j]`, shifted, rounded and clamped.
Samples blend(const Samples *inputs, size_t step, std::span<const int16_t> weights, int shift) {
  std::array<Sums, 4> sums;
  sums.fill(Sums{} + (1 << (shift - 1)));
  const auto add = [&](Samples a, Samples b, int32_t weightPair) {
    const auto pairs = Shorts(Sums{} + weightPair);
    const Samples low = zipLow(a, b);
    const Samples high = zipHigh(a, b);
    sums[0] += multiplyPairs(Shorts(zipLow(low, Samples{})), pairs);
    sums[1] += multiplyPairs(Shorts(zipHigh(low, Samples{})), pairs);
    sums[2] += multiplyPairs(Shorts(zipLow(high, Samples{})), pairs);
    sums[3] += multiplyPairs(Shorts(zipHigh(high, Samples{})), pairs);
  };
  size_t j = 0;
  for (int32_t pair; j + 1 < weights.size(); j += 2) {
    std::memcpy(&pair, &weights[j], sizeof pair);
    add(inputs[j * step], inputs[(j + 1) * step], pair);
  }
  if (j < weights.size())
    add(inputs[j * step], Samples{}, weights[j]);

  using AllSums = int32_t __attribute__((vector_size(sizeof sums)));
  AllSums levels;
  std::memcpy(&levels, sums.data(), sizeof levels);
  levels >>= shift;
  levels = levels > 255 ? 255 : levels;
  levels = levels < 0 ? 0 : levels;
  return __builtin_convertvector(levels, Samples);
}

Square zipHalves(const Square &square) {
  Square zipped;
#pragma GCC unroll 8
  for (int i = 0; i < kLanes / 2; ++i) {
    zipped[2 * i] = zipLow(square[i], square[i + kLanes / 2]);
    zipped[2 * i + 1] = zipHigh(square[i], square[i + kLanes / 2]);
  }
  return zipped;
}

Square transpose(const Square &square) {
  return zipHalves(zipHalves(zipHalves(zipHalves(square))));
}

size_t vectorsFor(size_t bytes) { return (bytes + kLanes - 1) / kLanes; }

/// Lane r of `strip[i]` becomes byte i of row r, for up to 16 rows of `bytes` bytes.
void loadStrip(const uint8_t *firstRow, size_t stride, int rows, size_t bytes, Samples *strip) {
  for (size_t at = 0; at < bytes; at += kLanes) {
    Square square;
    if (rows >= kLanes && at + kLanes <= bytes) {
#pragma GCC unroll 16
      for (int r = 0; r < kLanes; ++r)
        std::memcpy(&square[r], firstRow + r * stride + at, kLanes);
    } else {
      square = {};
      for (int r = 0; r < std::min(rows, kLanes); ++r)
        std::memcpy(&square[r], firstRow + r * stride + at, std::min<size_t>(kLanes, bytes - at));
    }
    std::ranges::copy(transpose(square), strip + at);
  }
}

/// Output columns `left` to `right` of input rows `top` to `bottom`. Each row takes whole vectors.
std::vector<Samples> resizeRows(const Image &image, const Taps &across, int left, int right,
                                int top, int bottom) {
  const int firstInput = across.first(left);
  const size_t inputBytes = 3 * (across.end(right - 1) - firstInput);
  const size_t stride = 3 * image.width;
  const size_t vectors = vectorsFor(3 * (right - left));
  std::vector<Samples> strip(vectorsFor(inputBytes) * kLanes);
  std::vector<Square> blended(vectors);
  std::vector<Samples> rows(vectors * (bottom - top + kLanes));

  for (int y = top; y < bottom; y += kLanes) {
    loadStrip(&image.rgb[y * stride + 3 * firstInput], stride, bottom - y, inputBytes,
              strip.data());
    for (int x = left; x < right; ++x)
      for (int c = 0; c < 3; ++c) {
        const size_t byte = 3 * (x - left) + c;
        blended[byte / kLanes][byte % kLanes] = blend(
            &strip[3 * (across.first(x) - firstInput) + c], 3, across.weights(x), across.shift());
      }
    for (size_t v = 0; v < vectors; ++v) {
      const Square square = transpose(blended[v]);
      for (int r = 0; r < kLanes; ++r)
        rows[(y - top + r) * vectors + v] = square[r];
    }
  }
  return rows;
}

} // namespace

Image resize(const Image &image, ImageSize size, ResizeFilter filter, const Window &window) {
  const auto [height, width] = window.size;
  const Taps across(filter, image.width, size.width, window.left, width);
  const Taps down(filter, image.height, size.height, window.top, height);
  Image result{width, height, std::vector<uint8_t>(size_t{3} * width * height)};

  const int top = down.first(0);
  for (int left = 0; left < width; left += kBandWidth) {
    const int right = std::min(left + kBandWidth, width);
    const std::vector<Samples> rows =
        resizeRows(image, across, left, right, top, down.end(height - 1));
    const size_t bytes = 3 * (right - left);
    std::vector<Samples> line(vectorsFor(bytes));
    for (int y = 0; y < height; ++y) {
      const Samples *firstRow = &rows[(down.first(y) - top) * line.size()];
      for (size_t v = 0; v < line.size(); ++v)
        line[v] = blend(firstRow + v, line.size(), down.weights(y), down.shift());
      std::memcpy(&result.rgb[3 * (size_t(y) * width + left)], line.data(), bytes);
    }
  }
  return result;
}

} // namespace rlx
