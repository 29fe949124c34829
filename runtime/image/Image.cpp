#include "runtime/image/Raster.h"
#include "runtime/support/Fail.h"

#include <algorithm>

namespace rlx {
namespace {

using namespace std::string_view_literals;

struct Signature {
  size_t offset;
  std::string_view bytes;

  bool matches(std::string_view file) const {
    return file.substr(std::min(offset, file.size())).starts_with(bytes);
  }
};

/// Formats that are recognised only to say that they are not read. The first match counts.
constexpr std::pair<Signature, const char *> kOtherFormats[] = {
    {{4, "ftypavi"}, "an AVIF image"},
    {{4, "ftyphe"}, "a HEIC image"},
    {{4, "ftypmif1"}, "a HEIC or AVIF image"},
    {{4, "ftypmsf1"}, "a HEIC or AVIF image"},
    {{4, "ftyp"}, "an MP4 or QuickTime file"},
    {{0, "GIF8"}, "a GIF image"},
    {{0, "II*\0"sv}, "a TIFF image or a camera's raw file"},
    {{0, "MM\0*"sv}, "a TIFF image or a camera's raw file"},
    {{0, "BM"}, "a BMP image"},
    {{0, "\xff\x0a"}, "a JPEG XL image"},
    {{4, "JXL "}, "a JPEG XL image"},
    {{0, "%PDF"}, "a PDF document"},
};

Raster decodeByContent(Bytes bytes, std::string_view name) {
  const std::string_view file(reinterpret_cast<const char *>(bytes.data()), bytes.size());
  if (file.starts_with("\xff\xd8"))
    return decodeJpeg(bytes, name);
  if (file.starts_with("\x89PNG"))
    return decodePng(bytes, name);
  if (file.starts_with("RIFF") && Signature{8, "WEBP"}.matches(file))
    return decodeWebp(bytes, name);

  if (file.empty())
    fail("{} is empty, where a JPEG, PNG or WebP image was expected", name);
  for (const auto &[signature, format] : kOtherFormats)
    if (signature.matches(file))
      fail("{} is {}, and only JPEG, PNG and WebP are read. Export the picture as one of those "
           "from a viewer, or convert it with ImageMagick.",
           name, format);
  fail("{} is not a JPEG, PNG or WebP image", name);
}

} // namespace

Raster::Raster(int64_t width, int64_t height, Layout layout, std::string_view name)
    : width(width), height(height), layout(layout) {
  if (std::max(width, height) > Image::kMaxSide || width * height > Image::kMaxPixels)
    fail("{} is {} x {} pixels, past the limit of {} megapixels and {} pixels a side. Scale it "
         "down first.",
         name, width, height, Image::kMaxPixels / 1'000'000, Image::kMaxSide);
  samples.reserve(rowBytes() * height);
}

uint8_t *Raster::row(int y) {
  samples.resize(std::max(samples.size(), rowBytes() * (y + 1)));
  return samples.data() + rowBytes() * y;
}

void failCutOff(std::string_view name, std::string_view format) {
  fail("{} is cut off: it ends before its {} image does. Copy or download it again.", name, format);
}

void failUndecodable(std::string_view name, std::string_view format, std::string_view reason) {
  fail("{} cannot be decoded as {} ({}). Get the file again, or save it anew from a viewer.", name,
       format, reason);
}

Image Image::decode(Bytes bytes, std::string_view name) {
  Raster raster = decodeByContent(bytes, name);
  const std::string exif = std::move(raster.exif);
  return upright(toSrgb(std::move(raster)), exif);
}

Image Image::load(const std::filesystem::path &path) {
  // Mapping spares reading what is no image, or follows one. A pipe has to be read.
  if (std::error_code ignored; is_regular_file(path, ignored))
    return decode(Mapping::ofFile(path).bytes(), path.string());
  const std::string bytes = readFile(path);
  return decode(std::as_bytes(std::span(bytes)), path.string());
}

} // namespace rlx
