#pragma once

// What the decoder of each file format gives. libjpeg and libpng report errors through handlers
// that must not return; ours throw, which unwinds through their frames as it does through any code
// built for x86-64 or AArch64 Linux.

#include "rlx/Image.h"
#include "runtime/support/File.h"

#include <string>

namespace rlx {

/// A picture as its file stores it.
struct Raster {
  /// Grey is repeated in R, G and B. Alpha is not premultiplied. In CMYK, 255 is no ink.
  enum class Layout { Rgb, Rgba, Cmyk };

  /// Fails if the size is past the limits. Errors call the file by `name`.
  Raster(int64_t width, int64_t height, Layout layout, std::string_view name);

  size_t channels() const { return layout == Layout::Rgb ? 3 : 4; }
  size_t rowBytes() const { return width * channels(); }
  /// Memory is touched only as rows are asked for, so a header that promises more than its file
  /// holds costs none. Rows never move.
  uint8_t *row(int y);

  int width;
  int height;
  Layout layout;
  bool grey = false;
  std::vector<uint8_t> samples;
  /// The ICC profile, and the EXIF block with or without its signature. Either may be empty.
  std::string profile;
  std::string exif;
};

inline constexpr std::string_view kExifSignature{"Exif\0\0", 6};

Raster decodeJpeg(Bytes file, std::string_view name);
Raster decodePng(Bytes file, std::string_view name);
Raster decodeWebp(Bytes file, std::string_view name);

[[noreturn]] void failCutOff(std::string_view name, std::string_view format);
[[noreturn]] void failUndecodable(std::string_view name, std::string_view format,
                                  std::string_view reason);

/// The picture in sRGB, over white.
Image toSrgb(Raster raster);

/// Turns and mirrors the picture as an EXIF block says.
Image upright(Image image, std::string_view exif);

} // namespace rlx
