#include "compiler/import/audio/AudioAssets.h"

#include "compiler/import/CheckpointFiles.h"
#include "runtime/audio/AudioSettings.h"
#include "runtime/support/Fail.h"
#include "runtime/support/Json.h"
#include "runtime/video/VideoSampling.h"

#include <bit>
#include <cmath>

namespace fs = std::filesystem;

namespace rlxc {
namespace {

using rlx::Json;

/// An object in a JSON file. An absent file is an empty object, and a null value an absent one.
struct Settings {
  std::string file;
  Json json;

  static Settings read(const fs::path &path) {
    std::error_code ignored;
    const bool present = fs::exists(fs::symlink_status(path, ignored));
    return {path.string(), present ? rlx::readJsonObject(path) : Json::object()};
  }

  const Json *find(const std::string &key) const {
    const auto found = json.find(key);
    return found == json.end() || found->is_null() ? nullptr : &*found;
  }

  [[noreturn]] void failExpected(const std::string &key, std::string_view what) const {
    rlx::fail("{}: \"{}\" must be {}, but is {}", file, key, what,
              find(key)->dump(-1, ' ', true).substr(0, 100));
  }

  bool flag(const std::string &key) const {
    if (find(key) && !find(key)->is_boolean())
      failExpected(key, "true or false");
    return find(key) && find(key)->get<bool>();
  }

  double number(const std::string &key, double fallback) const {
    if (find(key) && !(find(key)->is_number() && std::abs(find(key)->get<double>()) < 1e9))
      failExpected(key, "a number below a billion");
    return find(key) ? find(key)->get<double>() : fallback;
  }
};

int readCount(const Settings &settings, const char *key, int fallback, int most = 1'000'000) {
  const double value = settings.number(key, fallback);
  if (value < 1 || value > most || value != std::floor(value))
    settings.failExpected(key, fmt::format("a whole number from 1 to {}", most));
  return value;
}

/// Fails if `key` has another value than the one that is supported.
void require(const Settings &settings, const char *key, const Json &supported) {
  if (settings.find(key) && *settings.find(key) != supported)
    settings.failExpected(key, supported.dump() + ", as nothing else is supported");
}

/// transformers saves these lists inside two more.
std::vector<double> readList(const Settings &settings, const char *key) {
  const Json *list = settings.find(key);
  if (!list)
    return {};
  while (list->is_array() && list->size() == 1 && list->front().is_array())
    list = &list->front();
  if (!list->is_array() || !std::ranges::all_of(*list, &Json::is_number))
    settings.failExpected(key, "a list of numbers");
  return list->get<std::vector<double>>();
}

/// A part of the processor: under one of `keys` in its file, or else the first of `files`.
Settings readPart(const fs::path &folder, const Settings &processor,
                  std::initializer_list<const char *> keys,
                  std::initializer_list<const char *> files) {
  for (const char *key : keys)
    if (const Json *part = processor.find(key)) {
      if (!part->is_object())
        processor.failExpected(key, "an object");
      return {processor.file, *part};
    }
  for (const char *file : files)
    if (Settings part = Settings::read(folder / file); !part.json.empty())
      return part;
  return {processor.file, Json::object()};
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
      extractor.failExpected(key, fmt::format("{}, which follows from \"frame_length_ms\", "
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
  settings.validate(extractor.file);
  return settings;
}

rlx::VideoSampling readVideo(const Settings &video) {
  require(video, "do_sample_frames", true);
  require(video, "fps", nullptr);
  return {readCount(video, "num_frames", 32, rlx::kMaxVideoFrames)};
}

} // namespace

Assets readAudioAssets(const fs::path &model) {
  if (findGguf(model))
    return {};
  const Settings config = Settings::read(model / "config.json");
  const Json type = config.json.value("model_type", Json());
  const bool unified = type == "gemma4_unified";
  if (!unified && type != "gemma4")
    return {};

  Assets assets;
  const Settings processor = Settings::read(model / "processor_config.json");
  if (config.find("audio_config")) {
    const Settings extractor = readPart(model, processor, {"feature_extractor", "audio_processor"},
                                        {"preprocessor_config.json"});
    assets[rlx::kAudioSettingsAsset] = readAudio(processor, extractor, unified).pack();
  }
  if (config.find("vision_config")) {
    const Settings video = readPart(model, processor, {"video_processor"},
                                    {"video_preprocessor_config.json", "preprocessor_config.json"});
    assets[rlx::kVideoSamplingAsset] = readVideo(video).pack();
  }
  return assets;
}

} // namespace rlxc
