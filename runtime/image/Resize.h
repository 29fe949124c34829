#pragma once

#include "rlx/Image.h"
#include "runtime/image/ImageSettings.h"

namespace rlx {

/// A rectangle of a picture.
struct Window {
  int top = 0;
  int left = 0;
  ImageSize size;
};

/// What lies in `window` once `image` is resized to `size`, with antialiasing. Nothing outside the
/// window is computed, so `size` may be vast. The window must be inside it, and not empty.
Image resize(const Image &image, ImageSize size, ResizeFilter filter, const Window &window);

} // namespace rlx
