#include "runtime/image/Raster.h"

#define CMS_NO_REGISTER_KEYWORD
#include <lcms2.h>

#include <algorithm>
#include <cstdlib>
#include <memory>

namespace rlx {
namespace {

using Layout = Raster::Layout;
using Profile = std::unique_ptr<void, decltype(&cmsCloseProfile)>;
using Transform = std::unique_ptr<void, decltype(&cmsDeleteTransform)>;

/// From the raster's profile to sRGB, in place: it writes the first three bytes of each pixel. Null
/// without a profile, or if it is broken or for another kind of picture: viewers then ignore it.
Transform transformOf(const Raster &raster) {
  const Profile source(cmsOpenProfileFromMem(raster.profile.data(), raster.profile.size()),
                       cmsCloseProfile);
  const Profile srgb(cmsCreate_sRGBProfile(), cmsCloseProfile);
  if (!source || !srgb)
    return {nullptr, cmsDeleteTransform};

  const cmsUInt32Number output = TYPE_RGB_8 | EXTRA_SH(raster.channels() - 3);
  cmsUInt32Number input = output;
  if (raster.layout == Layout::Cmyk)
    input = TYPE_CMYK_8_REV;
  else if (raster.grey && cmsGetColorSpace(source.get()) == cmsSigGrayData)
    input = TYPE_GRAY_8 | EXTRA_SH(raster.channels() - 1);
  // lcms would otherwise interpolate grey between a few levels, which is coarse near black.
  const cmsUInt32Number flags = T_CHANNELS(input) == 1 ? cmsFLAGS_GRIDPOINTS(255) : 0;
  return {cmsCreateTransform(source.get(), input, srgb.get(), output, INTENT_PERCEPTUAL, flags),
          cmsDeleteTransform};
}

/// Whether the profile is sRGB. Its many versions go by many names, and round differently by a few
/// levels, so it is told by what it does to a grid of colours.
bool keepsColours(const Transform &transform, const Raster &raster) {
  constexpr int kStep = 17;
  constexpr int kRounding = 3;
  for (int r = 0; r < 256; r += kStep)
    for (int g = 0; g < 256; g += kStep)
      for (int b = 0; b < 256; b += kStep) {
        if (raster.grey && (r != g || g != b))
          continue;
        uint8_t pixel[4] = {uint8_t(r), uint8_t(g), uint8_t(b)};
        cmsDoTransform(transform.get(), pixel, pixel, 1);
        if (std::max({abs(pixel[0] - r), abs(pixel[1] - g), abs(pixel[2] - b)}) > kRounding)
          return false;
      }
  return true;
}

/// Makes each pixel's four samples three, by `mix(sample, fourth)`, which is scaled by 255.
template <class Mix> void foldFourth(std::vector<uint8_t> &samples, Mix mix) {
  const size_t pixels = samples.size() / 4;
  uint8_t *data = samples.data();
  for (size_t i = 0; i < pixels; ++i) {
    const unsigned fourth = data[4 * i + 3];
    for (size_t c = 0; c < 3; ++c)
      data[3 * i + c] = (mix(data[4 * i + c], fourth) + 127) / 255;
  }
  samples.resize(3 * pixels);
}

} // namespace

Image toSrgb(Raster raster) {
  std::vector<uint8_t> &samples = raster.samples;
  const Transform transform = transformOf(raster);
  if (transform && (raster.layout == Layout::Cmyk || !keepsColours(transform, raster)))
    cmsDoTransform(transform.get(), samples.data(), samples.data(), raster.width * raster.height);

  if (raster.layout == Layout::Rgba)
    foldFourth(samples, [](unsigned v, unsigned alpha) { return v * alpha + 255 * (255 - alpha); });
  else if (raster.layout == Layout::Cmyk && transform)
    foldFourth(samples, [](unsigned v, unsigned) { return v * 255; });
  else if (raster.layout == Layout::Cmyk)
    foldFourth(samples, [](unsigned v, unsigned key) { return v * key; });
  return {raster.width, raster.height, std::move(samples)};
}

} // namespace rlx
