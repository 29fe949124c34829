#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace rlx {

enum class MediaKind { Image, Audio, Video };

struct MediaOptions {
  /// The most tokens for a picture or a frame, where the model offers a choice. Unset takes the
  /// checkpoint's.
  std::optional<int> tokens;
  /// What errors call a medium that is not read from a file.
  std::string name;
};

/// Rows of `width` numbers, one after another.
struct Features {
  size_t width = 0;
  std::vector<float> values;

  size_t rows() const { return width == 0 ? 0 : values.size() / width; }
};

class MediaPart;

/// A picture, a sound or a video as the rows that it puts into a prompt. Model::prepare makes one,
/// and its tower runs once, when the rows are first needed. Copies share the rows, and any thread
/// may use them.
class Medium {
public:
  struct Frame {
    Features rows;
    double seconds = 0;
  };

  /// Your own rows, of PlanInfo::inputWidth numbers. They enter the model as they are, unscaled.
  Medium(MediaKind kind, Features rows);
  /// The same for a video of several frames.
  explicit Medium(std::vector<Frame> frames);

  MediaKind kind() const { return kind_; }
  /// A video has a part for each frame, and other media have one.
  size_t parts() const { return parts_.size(); }
  /// How many placeholders a part fills. It does not run the tower.
  size_t tokens(size_t part = 0) const;
  /// When a frame is shown.
  double seconds(size_t part = 0) const;
  /// They live as long as any copy of the medium.
  const Features &rows(size_t part = 0) const;

private:
  friend class Model;
  friend class PromptFeeder;
  Medium(MediaKind kind, std::vector<std::shared_ptr<MediaPart>> parts);

  MediaKind kind_;
  std::vector<std::shared_ptr<MediaPart>> parts_;
};

} // namespace rlx
