// The sizes follow transformers' arithmetic step by step, in its precision: one ulp can change a
// size by a pixel, or the number of tokens.

#include "runtime/image/Preprocess.h"

#include "runtime/image/Resize.h"
#include "runtime/support/Fail.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <tuple>

namespace rlx {
namespace {

using Fit = ImageSettings::Fit;

/// The value of each level of each channel.
using Levels = std::array<std::array<float, 256>, 3>;

Levels levelsOf(const ImageSettings &settings) {
  const auto round = [&](float value) {
    const auto bits = std::bit_cast<uint32_t>(value);
    const uint32_t nearestEven = (bits + 0x7fff + (bits >> 16 & 1)) & 0xffff0000;
    return settings.bfloat16 ? std::bit_cast<float>(nearestEven) : value;
  };
  Levels levels;
  for (int c = 0; c < 3; ++c)
    for (int level = 0; level < 256; ++level) {
      const float centred = round(round(level * settings.scale) - round(settings.mean[c]));
      levels[c][level] = round(centred / round(settings.deviation[c]));
    }
  return levels;
}

/// What `window` shows of the image once it is resized to `size`, with black all around it.
Pixels sample(const Image &image, const ImageSettings &settings, ImageSize size,
              const Window &window) {
  const auto [height, width] = window.size;
  if (int64_t{height} * width > int64_t{ImageSettings::kMaxSide} * ImageSettings::kMaxSide)
    fail("an image of {} x {} pixels would reach the model as {} x {}, which is too large. Crop it "
         "or scale it down first.",
         image.width, image.height, width, height);

  const Levels levels = levelsOf(settings);
  const size_t area = size_t(height) * width;
  Pixels pixels{height, width};
  pixels.values.reserve(3 * area);
  for (int c = 0; c < 3; ++c)
    pixels.values.resize((c + 1) * area, levels[c][0]);

  const int top = std::max(window.top, 0);
  const int left = std::max(window.left, 0);
  const ImageSize seen{std::min(window.top + height, size.height) - top,
                       std::min(window.left + width, size.width) - left};
  if (seen.height <= 0 || seen.width <= 0)
    return pixels;
  const Image part = resize(image, size, settings.filter, {top, left, seen});
  for (size_t y = 0; y < size_t(seen.height); ++y)
    for (int c = 0; c < 3; ++c) {
      const uint8_t *source = &part.rgb[3 * y * seen.width + c];
      float *target =
          &pixels.values[c * area + (y + top - window.top) * width + left - window.left];
      for (int x = 0; x < seen.width; ++x)
        target[x] = levels[c][source[3 * x]];
    }
  return pixels;
}

ImageSize sizeForShortestEdge(const Image &image, int edge) {
  const auto [shorter, longer] = std::minmax(image.height, image.width);
  const int other = int64_t{edge} * longer / shorter;
  return image.width <= image.height ? ImageSize{other, edge} : ImageSize{edge, other};
}

ImageSize sizeForTokens(const Image &image, int tokens, int side) {
  const double factor =
      std::sqrt(double(tokens) * side * side / (double(image.height) * image.width));
  const int rows = factor * image.height / side;
  const int columns = factor * image.width / side;
  if (rows == 0)
    return {side, side * std::clamp(image.width / image.height, 1, tokens)};
  if (columns == 0)
    return {side * std::clamp(image.height / image.width, 1, tokens), side};
  return {side * rows, side * columns};
}

/// The grid, in pixels, that enlarges the image least (or most, to fill it), or if none holds it,
/// that shrinks it least. Ties go to the fewest tiles.
ImageSize chooseGrid(const Image &image, const ImageSettings &settings) {
  ImageSize best;
  std::tuple<bool, float, int> bestCost{true, 0, 0};
  for (int rows = 1; rows <= settings.maxTiles; ++rows)
    for (int columns = 1; rows * columns <= settings.maxTiles; ++columns) {
      const ImageSize grid{rows * settings.size.height, columns * settings.size.width};
      const float scale =
          std::min(float(grid.height) / image.height, float(grid.width) / image.width);
      const bool shrinks = scale < 1;
      const std::tuple cost{shrinks, shrinks || settings.fillTiles ? -scale : scale,
                            rows * columns};
      if (cost < bestCost)
        std::tie(best, bestCost) = std::tie(grid, cost);
    }
  return best;
}

/// The largest size with the image's shape that `bounds` holds.
ImageSize sizeWithin(const Image &image, ImageSize bounds) {
  const double across = double(bounds.width) / image.width;
  const double down = double(bounds.height) / image.height;
  if (across < down)
    return {std::clamp(int(image.height * across), 1, bounds.height), bounds.width};
  return {bounds.height, std::clamp(int(image.width * down), 1, bounds.width)};
}

std::vector<Pixels> tile(const Image &image, const ImageSettings &settings) {
  const ImageSize one = settings.size;
  const ImageSize grid = chooseGrid(image, settings);
  const ImageSize modest{std::clamp(image.height, one.height, grid.height),
                         std::clamp(image.width, one.width, grid.width)};
  const ImageSize size = sizeWithin(image, settings.fillTiles ? grid : modest);

  std::vector<Pixels> tiles;
  for (int top = 0; top < grid.height; top += one.height)
    for (int left = 0; left < grid.width; left += one.width)
      tiles.push_back(sample(image, settings, size, {top, left, one}));
  if (tiles.size() > 1)
    tiles.push_back(sample(image, settings, one, {0, 0, one}));
  return tiles;
}

} // namespace

std::vector<Pixels> preprocess(const Image &image, const ImageSettings &settings) {
  const auto [shorter, longer] = std::minmax(image.height, image.width);
  if (shorter < 1 || longer > Image::kMaxSide)
    fail("an image is {} x {} pixels, but each side must be from 1 to {}", image.width,
         image.height, Image::kMaxSide);
  if (const size_t bytes = size_t{3} * shorter * longer; image.rgb.size() != bytes)
    fail("an image of {} x {} pixels needs {} bytes of RGB, but has {}", image.width, image.height,
         bytes, image.rgb.size());

  ImageSize size{image.height, image.width};
  switch (settings.fit) {
  case Fit::Keep:
    break;
  case Fit::Stretch:
    size = settings.size;
    break;
  case Fit::ShortestEdge:
    size = sizeForShortestEdge(image, settings.shortestEdge);
    break;
  case Fit::TokenBudget:
    size = sizeForTokens(image, settings.tokens, settings.tokenSide);
    break;
  case Fit::Tiles:
    return tile(image, settings);
  }
  const ImageSize kept = settings.fixedSize().value_or(size);
  const Window middle{(size.height - kept.height) / 2, (size.width - kept.width) / 2, kept};
  std::vector<Pixels> result;
  result.push_back(sample(image, settings, size, middle));
  return result;
}

} // namespace rlx
