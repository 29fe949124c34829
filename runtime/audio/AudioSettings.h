#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace rlx {

/// A plan has this asset if it takes audio.
inline constexpr const char *kAudioSettingsAsset = "audio-settings";

/// How a sound becomes the rows that an audio encoder takes. It is stored as JSON.
struct AudioSettings {
  /// Samples a second, and the most samples at that rate that the model takes.
  int rate = 16000;
  int maxSamples = 480000;
  /// Samples from the start of one frame to the next.
  int hop = 160;

  /// Bands of a log-mel frame. With none, a frame is `hop` raw samples and the rest is unused.
  int mels = 0;
  int window = 320;
  int fftLength = 512;
  double minFrequency = 0;
  double maxFrequency = 8000;
  /// Multiplies the samples.
  double gain = 1;
  /// Is added to each band before its logarithm.
  double melFloor = 1e-3;
  /// Standardise each band. Either may be empty.
  std::vector<double> means;
  std::vector<double> deviations;

  /// Fails, starting with `name`, unless the values fit together.
  void validate(std::string_view name) const;

  /// The same settings give the same bytes.
  std::string pack() const;
  /// Errors call the model by `name`.
  static AudioSettings unpack(std::string_view bytes, std::string_view name);
};

} // namespace rlx
