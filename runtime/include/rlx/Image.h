#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string_view>
#include <vector>

namespace rlx {

/// A picture in 8-bit sRGB.
struct Image {
  /// Larger pictures are refused before they are decoded.
  static constexpr int64_t kMaxPixels = 250'000'000;
  static constexpr int kMaxSide = 100'000;

  int width = 0;
  int height = 0;
  /// [height, width, 3], from the top left, without padding.
  std::vector<uint8_t> rgb;

  /// Reads a JPEG, PNG or WebP file as a viewer shows it: upright, converted from its colour
  /// profile, over white where it is transparent, and of an animation the first frame.
  static Image load(const std::filesystem::path &path);
  /// The same for a file's bytes, which errors call `name`.
  static Image decode(std::span<const std::byte> bytes, std::string_view name = "the image");
};

} // namespace rlx
