#include "runtime/image/Raster.h"

#include <libexif/exif-data.h>

#include <algorithm>
#include <cstring>
#include <memory>

namespace rlx {
namespace {

/// 1 to 8. A block without a valid tag gives 1, which is upright.
int orientationOf(std::string_view exif) {
  std::string block(exif.starts_with(kExifSignature) ? "" : kExifSignature);
  block += exif;
  const std::unique_ptr<ExifData, decltype(&exif_data_unref)> data(
      exif_data_new_from_data(reinterpret_cast<const unsigned char *>(block.data()), block.size()),
      exif_data_unref);
  const ExifEntry *entry =
      data ? exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
  if (!entry || entry->format != EXIF_FORMAT_SHORT || entry->size < 2)
    return 1;
  const int orientation = exif_get_short(entry->data, exif_data_get_byte_order(data.get()));
  return orientation >= 1 && orientation <= 8 ? orientation : 1;
}

} // namespace

Image upright(Image image, std::string_view exif) {
  const int orientation = orientationOf(exif);
  if (orientation == 1)
    return image;

  // The stored corner that is shown at the top left, and the steps from it, in bytes.
  const bool fromRight = orientation == 2 || orientation == 3 || orientation >= 7;
  const bool fromBottom =
      orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  const ptrdiff_t stride = ptrdiff_t{3} * image.width;
  const uint8_t *corner = image.rgb.data() + (fromRight ? stride - 3 : 0) +
                          (fromBottom ? stride * (image.height - 1) : 0);
  ptrdiff_t right = fromRight ? -3 : 3;
  ptrdiff_t down = fromBottom ? -stride : stride;
  Image result{image.width, image.height, std::vector<uint8_t>(image.rgb.size())};
  if (orientation >= 5) {
    std::swap(right, down);
    std::swap(result.width, result.height);
  }

  // In squares, so that reading down a column stays in the cache.
  constexpr int kSide = 64;
  const ptrdiff_t width = result.width;
  for (int top = 0; top < result.height; top += kSide)
    for (ptrdiff_t left = 0; left < width; left += kSide)
      for (int y = top; y < std::min(top + kSide, result.height); ++y) {
        uint8_t *row = result.rgb.data() + y * width * 3;
        for (ptrdiff_t x = left; x < std::min(left + kSide, width); ++x)
          std::memcpy(row + x * 3, corner + y * down + x * right, 3);
      }
  return result;
}

} // namespace rlx
