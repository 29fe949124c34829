#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace rlx {

/// The names of a plan's image assets. The first two hold ImageSettings, for pictures and for the
/// frames of a video. The third is a JSON array with the name of each of a classifier's scores.
inline constexpr const char *kImageSettingsAsset = "image-settings";
inline constexpr const char *kVideoSettingsAsset = "video-settings";
inline constexpr const char *kLabelsAsset = "labels";
/// A classifier has this one, not empty, if a picture may have several of its labels at once.
inline constexpr const char *kMultiLabelAsset = "multi-label";

struct ImageSize {
  int height = 0;
  int width = 0;

  bool operator==(const ImageSize &) const = default;
};

/// Numbered as in Pillow, and so in processor files.
enum class ResizeFilter { Nearest, Lanczos, Bilinear, Bicubic, Box, Hamming };

/// How a picture becomes the input of an encoder. It is stored as JSON.
struct ImageSettings {
  /// The greatest side, in pixels, and the greatest number of tiles that settings may name.
  static constexpr int kMaxSide = 8192;
  static constexpr int kMaxTiles = 256;

  enum class Fit {
    /// The picture keeps its size.
    Keep,
    /// It is stretched to `size`.
    Stretch,
    /// Its shorter side becomes `shortestEdge`.
    ShortestEdge,
    /// It is laid on a black grid of at most `maxTiles` tiles of `size`. If there are several, the
    /// whole picture, stretched to one tile, follows them.
    Tiles,
    /// It keeps about its shape, and becomes as large as `tokens` squares of `tokenSide` allow.
    TokenBudget,
  };

  Fit fit = Fit::Stretch;
  ResizeFilter filter = ResizeFilter::Bilinear;
  ImageSize size;
  int shortestEdge = 0;
  /// The middle part that the first three fits then keep, if it is not empty.
  ImageSize crop;

  int maxTiles = 0;
  /// Whether to enlarge the picture to the largest grid, rather than take the least that holds it.
  bool fillTiles = false;

  /// The patch size times the pooling size.
  int tokenSide = 0;
  int tokens = 0;
  std::vector<int> allowedTokens;

  /// A level v of channel c becomes (v * scale - mean[c]) / deviation[c].
  float scale = 1;
  std::array<float, 3> mean{0, 0, 0};
  std::array<float, 3> deviation{1, 1, 1};
  /// Whether each step of that is rounded to bfloat16.
  bool bfloat16 = false;

  /// For a video, how many frames Video::load is to take.
  int frames = 0;

  /// The size of every result, if it does not depend on the picture.
  std::optional<ImageSize> fixedSize() const;
  /// These settings with another budget. Fails unless it is one of `allowedTokens`.
  ImageSettings withTokens(int budget) const;

  /// The same settings give the same bytes.
  std::string pack() const;
  /// Errors call the model by `name`.
  static ImageSettings unpack(std::string_view bytes, std::string_view name);
};

} // namespace rlx
