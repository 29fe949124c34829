#include "runtime/image/Raster.h"
#include "runtime/support/Fail.h"

// jpeglib.h needs FILE, and jerror.h needs jpeglib.h.
#include <cstdio>
#include <jpeglib.h>

#include <jerror.h>

#include <cstdlib>
#include <memory>

namespace rlx {
namespace {

/// Encoders write about ten. Each costs a pass over the picture, however few bytes it has.
constexpr int kMaxScans = 100;

class JpegReader {
public:
  explicit JpegReader(std::string_view name) : name_(name) {
    jpeg_.err = jpeg_std_error(&errors_);
    jpeg_.client_data = this;
    errors_.error_exit = [](j_common_ptr jpeg) { of(jpeg).failWithMessage(); };
    errors_.emit_message = [](j_common_ptr jpeg, int) { of(jpeg).judgeMessage(); };
    progress_.progress_monitor = [](j_common_ptr jpeg) { of(jpeg).limitScans(); };
    jpeg_create_decompress(&jpeg_);
    jpeg_.progress = &progress_;
  }
  ~JpegReader() { jpeg_destroy_decompress(&jpeg_); }
  JpegReader(const JpegReader &) = delete;
  JpegReader &operator=(const JpegReader &) = delete;

  Raster read(Bytes file) {
    jpeg_mem_src(&jpeg_, reinterpret_cast<const unsigned char *>(file.data()), file.size());
    jpeg_save_markers(&jpeg_, JPEG_APP0 + 1, 0xffff); // EXIF
    jpeg_save_markers(&jpeg_, JPEG_APP0 + 2, 0xffff); // ICC
    jpeg_read_header(&jpeg_, TRUE);

    const bool cmyk = jpeg_.out_color_space == JCS_CMYK;
    Raster raster(jpeg_.image_width, jpeg_.image_height,
                  cmyk ? Raster::Layout::Cmyk : Raster::Layout::Rgb, name_);
    raster.grey = jpeg_.out_color_space == JCS_GRAYSCALE;
    raster.exif = exif();
    raster.profile = profile();

    jpeg_.out_color_space = cmyk ? JCS_CMYK : JCS_RGB;
    mayLackEnd_ = !jpeg_has_multiple_scans(&jpeg_) && !jpeg_.arith_code;
    jpeg_start_decompress(&jpeg_);
    for (int y = 0; y < raster.height; ++y) {
      JSAMPROW row = raster.row(y);
      jpeg_read_scanlines(&jpeg_, &row, 1);
    }
    return raster;
  }

private:
  static JpegReader &of(j_common_ptr jpeg) { return *static_cast<JpegReader *>(jpeg->client_data); }

  std::string exif() const {
    for (jpeg_saved_marker_ptr marker = jpeg_.marker_list; marker; marker = marker->next) {
      const std::string_view data(reinterpret_cast<char *>(marker->data), marker->data_length);
      if (data.starts_with(kExifSignature))
        return std::string(data);
    }
    return {};
  }

  std::string profile() {
    JOCTET *data = nullptr;
    unsigned size = 0;
    jpeg_read_icc_profile(&jpeg_, &data, &size);
    const std::unique_ptr<JOCTET, decltype(&free)> owner(data, free);
    return {data, data + size};
  }

  [[noreturn]] void failWithMessage() {
    if (ended_)
      failCutOff(name_, "JPEG");
    char message[JMSG_LENGTH_MAX];
    errors_.format_message(reinterpret_cast<j_common_ptr>(&jpeg_), message);
    failUndecodable(name_, "JPEG", message);
  }

  /// libjpeg only warns where it makes pixels up. Its other warnings are about quirks that cameras'
  /// files have, such as padding between segments.
  void judgeMessage() {
    switch (errors_.msg_code) {
    case JWRN_JPEG_EOF:
      ended_ = true;
      if (mayLackEnd_)
        return;
      [[fallthrough]];
    case JWRN_ARITH_BAD_CODE:
    case JWRN_BOGUS_PROGRESSION:
    case JWRN_HIT_MARKER:
    case JWRN_HUFF_BAD_CODE:
    case JWRN_MUST_RESYNC:
      failWithMessage();
    default:
      return;
    }
  }

  void limitScans() const {
    if (jpeg_.input_scan_number > kMaxScans)
      failUndecodable(name_, "JPEG", fmt::format("it has more than {} scans", kMaxScans));
  }

  std::string_view name_;
  jpeg_decompress_struct jpeg_{};
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
  /// Some phones leave out the end marker. In a single Huffman scan that is harmless, since
  /// missing pixels get a warning of their own.
  bool mayLackEnd_ = false;
  bool ended_ = false;
};

} // namespace

Raster decodeJpeg(Bytes file, std::string_view name) { return JpegReader(name).read(file); }

} // namespace rlx
