#include "runtime/image/Raster.h"

#define CMS_NO_REGISTER_KEYWORD
#include <lcms2.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <functional>
#include <memory>
#include <optional>

namespace rlx {
namespace {

using Layout = Raster::Layout;
using Profile = std::unique_ptr<void, decltype(&cmsCloseProfile)>;
using Transform = std::unique_ptr<void, decltype(&cmsDeleteTransform)>;

/// From the raster's profile to sRGB, in place: it writes the first three bytes of each pixel. Null
/// without a profile, or if it is broken or for another kind of picture: viewers then ignore it.
Transform transformOf(const Raster &raster, const Profile &source, const Profile &srgb) {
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

/// Whether `convert`, given a pixel, is within so many levels of the transform on a grid of
/// colours.
template <class Convert>
bool agrees(const Transform &transform, const Raster &raster, int levels, Convert convert) {
  constexpr int kStep = 17;
  for (int r = 0; r < 256; r += kStep)
    for (int g = 0; g < 256; g += kStep)
      for (int b = 0; b < 256; b += kStep) {
        if (raster.grey && (r != g || g != b))
          continue;
        std::array<uint8_t, 4> want = {uint8_t(r), uint8_t(g), uint8_t(b)};
        std::array<uint8_t, 4> got = want;
        cmsDoTransform(transform.get(), want.data(), want.data(), 1);
        convert(got.data());
        for (int c = 0; c < 3; ++c)
          if (abs(got[c] - want[c]) > levels)
            return false;
      }
  return true;
}

/// Whether the profile is sRGB. Its many versions go by many names, and round differently by a few
/// levels, so it is told by what it does.
bool keepsColours(const Transform &transform, const Raster &raster) {
  return agrees(transform, raster, 3, [](uint8_t *) {});
}

/// Converts from a profile that is three curves and a matrix, as those of cameras and screens are,
/// many times faster than lcms does.
class MatrixConversion {
public:
  /// Nothing if the profile lacks those tags.
  static std::optional<MatrixConversion> between(const Profile &source, const Profile &srgb) {
    const std::optional<Primaries> from = primariesOf(source);
    const std::optional<Primaries> to = primariesOf(srgb);
    if (!from || !to)
      return std::nullopt;
    MatrixConversion conversion;
    for (int in = 0; in < 3; ++in) {
      const auto *curve = static_cast<const cmsToneCurve *>(cmsReadTag(source.get(), kCurves[in]));
      if (!curve)
        return std::nullopt;
      // This primary as a mix of sRGB's, by Cramer's rule.
      Floats mix{};
      for (int out = 0; out < 3; ++out) {
        Primaries replaced = *to;
        replaced[out] = (*from)[in];
        mix[out] = kSteps * determinant(replaced) / determinant(*to);
      }
      for (int level = 0; level < 256; ++level)
        conversion.light_[in][level] = mix * cmsEvalToneCurveFloat(curve, level / 255.0F);
    }
    for (int step = 0; step <= kSteps; ++step) {
      const double light = double(step) / kSteps;
      const double level = light <= 0.0031308 ? 12.92 * light : 1.055 * pow(light, 1 / 2.4) - 0.055;
      conversion.levels_[step] = std::lround(255 * level);
    }
    return conversion;
  }

  void operator()(uint8_t *pixel) const {
    Floats light = light_[0][pixel[0]] + light_[1][pixel[1]] + light_[2][pixel[2]] + 0.5F;
    light = light > 0 ? light : 0;
    light = light < kSteps ? light : kSteps;
    const auto steps = __builtin_convertvector(light, Integers);
    pixel[0] = levels_[steps[0]];
    pixel[1] = levels_[steps[1]];
    pixel[2] = levels_[steps[2]];
  }

private:
  using Floats = float __attribute__((vector_size(16)));
  using Integers = int32_t __attribute__((vector_size(16)));
  using Primaries = std::array<cmsCIEXYZ, 3>;

  /// Of light from black to white. Near black, one is a fifth of a level.
  static constexpr int kSteps = 1 << 14;
  static constexpr cmsTagSignature kCurves[] = {cmsSigRedTRCTag, cmsSigGreenTRCTag,
                                                cmsSigBlueTRCTag};

  static std::optional<Primaries> primariesOf(const Profile &profile) {
    Primaries primaries;
    cmsCIEXYZ *next = primaries.data();
    for (const auto tag : {cmsSigRedColorantTag, cmsSigGreenColorantTag, cmsSigBlueColorantTag}) {
      const auto *primary = static_cast<const cmsCIEXYZ *>(cmsReadTag(profile.get(), tag));
      if (!primary)
        return std::nullopt;
      *next++ = *primary;
    }
    return primaries;
  }

  static double determinant(const Primaries &primaries) {
    const auto &[a, b, c] = primaries;
    return a.X * (b.Y * c.Z - b.Z * c.Y) - a.Y * (b.X * c.Z - b.Z * c.X) +
           a.Z * (b.X * c.Y - b.Y * c.X);
  }

  /// What each level of each channel adds to sRGB's three channels, in steps of light.
  Floats light_[3][256];
  uint8_t levels_[kSteps + 1];
};

/// Says whether the raster had a usable profile.
bool applyProfile(Raster &raster) {
  const Profile source(cmsOpenProfileFromMem(raster.profile.data(), raster.profile.size()),
                       cmsCloseProfile);
  const Profile srgb(cmsCreate_sRGBProfile(), cmsCloseProfile);
  const Transform transform = transformOf(raster, source, srgb);
  if (!transform || (raster.layout != Layout::Cmyk && keepsColours(transform, raster)))
    return transform != nullptr;

  uint8_t *pixel = raster.samples.data();
  const uint8_t *end = pixel + raster.samples.size();
  // A profile may also hold tables, or a black point, which lcms heeds.
  if (const auto matrix = MatrixConversion::between(source, srgb);
      matrix && raster.layout != Layout::Cmyk && agrees(transform, raster, 1, std::cref(*matrix)))
    for (const size_t channels = raster.channels(); pixel != end; pixel += channels)
      (*matrix)(pixel);
  else
    cmsDoTransform(transform.get(), pixel, pixel, raster.width * raster.height);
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
  const bool hasProfile = applyProfile(raster);
  if (raster.layout == Layout::Rgba)
    foldFourth(samples, [](unsigned v, unsigned alpha) { return v * alpha + 255 * (255 - alpha); });
  else if (raster.layout == Layout::Cmyk && hasProfile)
    foldFourth(samples, [](unsigned v, unsigned) { return v * 255; });
  else if (raster.layout == Layout::Cmyk)
    foldFourth(samples, [](unsigned v, unsigned key) { return v * key; });
  return {raster.width, raster.height, std::move(samples)};
}

} // namespace rlx
