#include "runtime/image/Raster.h"

#include <png.h>

#include <cstring>

namespace rlx {
namespace {

class PngReader {
public:
  PngReader(Bytes file, std::string_view name) : rest_(file), name_(name) {
    const auto onError = [](png_structp png, const char *message) {
      failUndecodable(static_cast<PngReader *>(png_get_error_ptr(png))->name_, "PNG", message);
    };
    const auto onWarning = [](png_structp, const char *) {};
    png_ = png_create_read_struct(PNG_LIBPNG_VER_STRING, this, onError, onWarning);
    info_ = png_create_info_struct(png_);
    if (!info_)
      failUndecodable(name, "PNG", "out of memory");
    png_set_read_fn(png_, this, [](png_structp png, png_bytep target, size_t size) {
      static_cast<PngReader *>(png_get_io_ptr(png))->take(target, size);
    });
  }
  ~PngReader() { png_destroy_read_struct(&png_, &info_, nullptr); }
  PngReader(const PngReader &) = delete;
  PngReader &operator=(const PngReader &) = delete;

  Raster read() {
    // Raster has the limits, and a better message for them.
    png_set_user_limits(png_, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
    // Of the optional chunks only these and tRNS are read, so no text is ever inflated.
    constexpr png_byte kWanted[] = "iCCP\0eXIf";
    png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
    png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_AS_DEFAULT, kWanted, 2);
    png_read_info(png_, info_);

    const int type = png_get_color_type(png_, info_);
    const bool alpha = (type & PNG_COLOR_MASK_ALPHA) || png_get_valid(png_, info_, PNG_INFO_tRNS);
    Raster raster(png_get_image_width(png_, info_), png_get_image_height(png_, info_),
                  alpha ? Raster::Layout::Rgba : Raster::Layout::Rgb, name_);
    raster.grey = !(type & PNG_COLOR_MASK_COLOR);

    png_set_expand(png_);
    png_set_strip_16(png_);
    png_set_gray_to_rgb(png_);
    const int passes = png_set_interlace_handling(png_);
    png_read_update_info(png_, info_);
    if (png_get_rowbytes(png_, info_) != raster.rowBytes())
      png_error(png_, "its transparency does not suit its colour type");
    for (int pass = 0; pass < passes; ++pass)
      for (int y = 0; y < raster.height; ++y)
        png_read_row(png_, raster.row(y), nullptr);
    png_read_end(png_, info_); // The EXIF block may follow the pixels.

    png_bytep data = nullptr;
    png_uint_32 size = 0;
    if (png_get_eXIf_1(png_, info_, &size, &data))
      raster.exif.assign(data, data + size);
    png_charp title = nullptr;
    int compression = 0;
    if (png_get_iCCP(png_, info_, &title, &compression, &data, &size))
      raster.profile.assign(data, data + size);
    return raster;
  }

private:
  void take(png_bytep target, size_t size) {
    if (size > rest_.size())
      failCutOff(name_, "PNG");
    std::memcpy(target, rest_.data(), size);
    rest_ = rest_.subspan(size);
  }

  Bytes rest_;
  std::string_view name_;
  png_structp png_;
  png_infop info_;
};

} // namespace

Raster decodePng(Bytes file, std::string_view name) { return PngReader(file, name).read(); }

} // namespace rlx
