#pragma once

#include "runtime/media/Preprocessor.h"

#include <mutex>

namespace rlx {

/// A picture, a frame or a sound: its rows, or until they are needed its tower's inputs.
class MediaPart {
public:
  MediaPart(Features rows, double seconds);
  MediaPart(const Plan &tower, std::vector<EncoderInput> inputs, double seconds = 0);

  /// Runs the tower unless the rows are there, and says whether it did.
  bool compute();
  const Features &rows();

  /// Absent for a caller's own rows.
  const std::optional<Plan> tower;
  const size_t count;
  const size_t width;
  const double seconds;
  /// Equal for equal content, within this process.
  const std::string hash;

private:
  std::mutex mutex_;
  std::vector<EncoderInput> inputs_;
  Features rows_;
};

} // namespace rlx
