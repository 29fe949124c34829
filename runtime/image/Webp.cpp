#include "runtime/image/Raster.h"

#include <webp/demux.h>

#include <memory>

namespace rlx {
namespace {

std::string chunkOf(const WebPDemuxer *demuxer, const char *tag) {
  WebPChunkIterator found;
  if (!WebPDemuxGetChunk(demuxer, tag, 1, &found))
    return {};
  std::string bytes(found.chunk.bytes, found.chunk.bytes + found.chunk.size);
  WebPDemuxReleaseChunkIterator(&found);
  return bytes;
}

} // namespace

Raster decodeWebp(Bytes file, std::string_view name) {
  const WebPData data{reinterpret_cast<const uint8_t *>(file.data()), file.size()};
  WebPDemuxState state = WEBP_DEMUX_PARSE_ERROR;
  const std::unique_ptr<WebPDemuxer, decltype(&WebPDemuxDelete)> demuxer(
      WebPDemuxPartial(&data, &state), WebPDemuxDelete);
  if (state != WEBP_DEMUX_DONE && state != WEBP_DEMUX_PARSE_ERROR)
    failCutOff(name, "WebP");
  WebPIterator frame;
  if (!demuxer || !WebPDemuxGetFrame(demuxer.get(), 1, &frame))
    failUndecodable(name, "WebP", "its structure is damaged");

  // A frame of an animation may cover only a part of the canvas. The rest is transparent.
  const int64_t width = WebPDemuxGetI(demuxer.get(), WEBP_FF_CANVAS_WIDTH);
  const int64_t height = WebPDemuxGetI(demuxer.get(), WEBP_FF_CANVAS_HEIGHT);
  const bool alpha = frame.has_alpha || frame.width != width || frame.height != height;
  Raster raster(width, height, alpha ? Raster::Layout::Rgba : Raster::Layout::Rgb, name);
  raster.exif = chunkOf(demuxer.get(), "EXIF");
  raster.profile = chunkOf(demuxer.get(), "ICCP");

  // libwebp wants all rows at once, and these take memory only as far as it gets.
  const Mapping canvas = Mapping::ofZeros(raster.rowBytes() * height);
  auto *samples = reinterpret_cast<uint8_t *>(canvas.data());
  const size_t start = frame.y_offset * raster.rowBytes() + frame.x_offset * raster.channels();
  const auto decodeInto = alpha ? WebPDecodeRGBAInto : WebPDecodeRGBInto;
  const bool decoded = decodeInto(frame.fragment.bytes, frame.fragment.size, samples + start,
                                  canvas.size() - start, raster.rowBytes());
  WebPDemuxReleaseIterator(&frame);
  if (!decoded)
    failUndecodable(name, "WebP", "its pixel data is damaged");
  raster.samples.assign(samples, samples + canvas.size());
  return raster;
}

} // namespace rlx
