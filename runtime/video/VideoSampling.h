#pragma once

#include <string>
#include <string_view>

namespace rlx {

/// A plan has this asset if it takes video.
inline constexpr const char *kVideoSamplingAsset = "video-sampling";

inline constexpr int kMaxVideoFrames = 1024;

/// Which frames of a video file a model sees. It is stored as JSON.
struct VideoSampling {
  /// For Video::load.
  int frameCount = 32;

  std::string pack() const;
  /// Errors call the model by `name`.
  static VideoSampling unpack(std::string_view bytes, std::string_view name);
};

} // namespace rlx
