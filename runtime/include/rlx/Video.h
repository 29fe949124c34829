#pragma once

#include "rlx/Image.h"

#include <filesystem>
#include <vector>

namespace rlx {

/// Some frames of a video, in order, without its sound.
struct Video {
  /// The most frames that load() takes, and the most bytes of their pixels.
  static constexpr int kMaxFrames = 1024;
  static constexpr uint64_t kMaxBytes = 4'000'000'000;

  struct Frame {
    Image image;
    /// The time since the first frame.
    double seconds = 0;
  };
  std::vector<Frame> frames;

  /// Takes `frameCount` frames at even steps from the first, or all if the video has fewer. They
  /// are turned and stretched as a player shows them. Runs the ffprobe and ffmpeg on the PATH.
  static Video load(const std::filesystem::path &path, int frameCount);
};

} // namespace rlx
