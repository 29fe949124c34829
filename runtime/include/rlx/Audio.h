#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <string_view>
#include <vector>

namespace rlx {

/// A sound of one channel, at any rate. Full scale is -1 to 1.
struct Audio {
  /// Samples a second.
  int rate = 0;
  std::vector<float> samples;

  /// Reads WAV, FLAC, Ogg (Vorbis or Opus) or MP3, known by content, and averages the channels.
  /// Another format, a damaged file or more than ten minutes of sound is an Error.
  static Audio load(const std::filesystem::path &path);
  /// The same for a file's bytes. Errors call it by `name`.
  static Audio decode(std::span<const std::byte> bytes, std::string_view name);
};

} // namespace rlx
