#pragma once

#include "rlx/Audio.h"
#include "rlx/Image.h"
#include "rlx/Media.h"
#include "rlx/Plan.h"

#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <vector>

namespace rlx {

struct Label {
  std::string name;
  float probability = 0;
};

/// A plan that turns pictures or sounds into features, with its checkpoint's preprocessing. Copies
/// share it, and any thread may use it.
class Encoder {
public:
  /// A plan holds native code, so load only those that you trust.
  static Encoder load(const std::filesystem::path &path, const LoadOptions &options = {});
  /// `plan` may be a language model's tower. Errors call it by `name`.
  explicit Encoder(Plan plan, std::string name = "the plan");

  const Plan &plan() const { return plan_; }
  /// Image or Audio.
  MediaKind kind() const;

  /// One row for an embedding or a classifier's scores, and else the rows that a language model
  /// would get. Those of a picture's tiles follow each other.
  Features encode(const Image &image, const MediaOptions &options = {}) const;
  Features encode(const Audio &audio, const MediaOptions &options = {}) const;

  /// Gives `take` each file's features in order, on this thread. Other threads decode a few files
  /// ahead, so memory does not grow with their number. A bad file throws when its turn comes.
  void encodeFiles(std::span<const std::filesystem::path> files,
                   const std::function<void(size_t index, const Features &)> &take,
                   const MediaOptions &options = {}) const;

  bool isClassifier() const { return !labels_.empty(); }
  /// The likeliest labels for a classifier's scores, best first.
  std::vector<Label> topLabels(const Features &scores, size_t count = 5) const;

private:
  Plan plan_;
  std::string name_;
  std::vector<std::string> labels_;
};

} // namespace rlx
