#pragma once

#include "rlx/Image.h"
#include "runtime/image/ImageSettings.h"

#include <vector>

namespace rlx {

/// One input of an image encoder.
struct Pixels {
  int height = 0;
  int width = 0;
  /// [3, height, width]
  std::vector<float> values;
};

/// Resizes, crops and normalises. There is one result, but for Fit::Tiles: the tiles row by row,
/// and then the whole picture if there are several.
std::vector<Pixels> preprocess(const Image &image, const ImageSettings &settings);

} // namespace rlx
