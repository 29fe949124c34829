#include "compiler/import/audio/AudioAssets.h"

#include "compiler/import/CheckpointFiles.h"
#include "compiler/import/settings/Settings.h"
#include "runtime/audio/AudioSettings.h"
#include "runtime/support/Fail.h"

#include <bit>
#include <cmath>

namespace fs = std::filesystem;

namespace rlxc {
namespace {

using rlx::Json;

int readCount(const Settings &settings, const char *key, int fallback) {
  return settings.integer(key, 1, 1'000'000, fallback);
}

/// Fails if `key` has another value than the one that is supported.
void require(const Settings &settings, const char *key, const Json &supported) {
  if (settings.has(key) && settings[key] != supported)
    settings.refuse(key, "but rlxc supports only " + supported.dump());
}

/// transformers saves these lists inside two more.
std::vector<double> readList(const Settings &settings, const char *key) {
  if (!settings.has(key))
    return {};
  const Json *list = &settings[key];
  while (list->is_array() && list->size() == 1 && list->front().is_array())
    list = &list->front();
  if (!list->is_array() || !std::ranges::all_of(*list, &Json::is_number))
    settings.failExpected(key, "a list of numbers");
  return list->get<std::vector<double>>();
}

void readLogMels(const Settings &extractor, rlx::AudioSettings &settings) {
  require(extractor, "dither", 0);
  require(extractor, "preemphasis", 0);
  require(extractor, "padding_side", "right");
  const auto samples = [&](const char *key, double fallback) {
    const double count = settings.rate * extractor.number(key, fallback) / 1000;
    return static_cast<int>(std::nearbyint(std::clamp(count, 0.0, 1e8)));
  };
  settings.window = samples("frame_length_ms", 20);
  settings.hop = samples("hop_length_ms", 10);
  settings.fftLength =
      std::bit_ceil<unsigned>(settings.window) * (extractor.flag("fft_overdrive") ? 2 : 1);
  // transformers saves these three, but works them out again when it loads.
  for (const auto &[key, value] : {std::pair{"frame_length", settings.window},
                                   {"hop_length", settings.hop},
                                   {"fft_length", settings.fftLength}})
    if (extractor.number(key, value) != value)
      extractor.refuse(key, fmt::format("but {} follows from \"frame_length_ms\", "
                                        "\"hop_length_ms\" and \"fft_overdrive\"",
                                        value));
  settings.mels = readCount(extractor, "feature_size", 128);
  settings.minFrequency = extractor.number("min_frequency", 0);
  settings.maxFrequency = extractor.number("max_frequency", 8000);
  settings.gain = extractor.number("input_scale_factor", 1);
  settings.melFloor = extractor.number("mel_floor", 1e-3);
  settings.means = readList(extractor, "per_bin_mean");
  settings.deviations = readList(extractor, "per_bin_stddev");
}

rlx::AudioSettings readAudio(const Settings &processor, const Settings &extractor, bool unified) {
  require(extractor, "feature_extractor_type",
          unified ? "Gemma4UnifiedAudioFeatureExtractor" : "Gemma4AudioFeatureExtractor");
  rlx::AudioSettings settings;
  settings.rate = readCount(extractor, "sampling_rate", 16000);
  const int64_t maxRows = readCount(processor, "audio_seq_length", 750);
  if (unified) {
    settings.hop = readCount(extractor, "audio_samples_per_token", 640);
    settings.maxSamples = std::min<int64_t>(maxRows * settings.hop, INT32_MAX);
  } else {
    readLogMels(extractor, settings);
    // A row stands for four frames. The extractor has a limit of its own, at which it cuts.
    settings.maxSamples = std::min<int64_t>(maxRows * 4 * settings.hop, 480'000);
  }
  settings.validate(extractor.file());
  return settings;
}

} // namespace

Assets readAudioAssets(const fs::path &model) {
  if (findGguf(model))
    return {};
  const Settings config = Settings::read(model / "config.json");
  const bool unified = config["model_type"] == "gemma4_unified";
  if ((!unified && config["model_type"] != "gemma4") || !config.has("audio_config"))
    return {};
  const Settings processor = Settings::read(model / "processor_config.json");
  const Settings extractor = Settings::ofProcessor(model, {"feature_extractor", "audio_processor"},
                                                   {"preprocessor_config.json"})
                                 .value_or(processor.section("feature_extractor"));
  return {{rlx::kAudioSettingsAsset, readAudio(processor, extractor, unified).pack()}};
}

} // namespace rlxc
