#include "compiler/import/audio/AudioAssets.h"
#include "runtime/audio/AudioRows.h"
#include "tests/support/TempDir.h"

#include <catch2/catch.hpp>

#include <cmath>

using Catch::Contains;
using namespace rlx;

namespace {

Audio silence(size_t length, int rate = 16000) { return {rate, std::vector<float>(length)}; }

struct Folder : test::TempDir {
  explicit Folder(std::string_view type = "gemma4") {
    write("config.json",
          fmt::format(R"({{"model_type": "{}", "audio_config": {{}}, "vision_config": {{}}}})",
                      type));
  }
  Assets assets() const { return rlxc::readAudioAssets(path()); }
  AudioSettings audio() const {
    return AudioSettings::unpack(assets().at(kAudioSettingsAsset), "model");
  }
};

} // namespace

TEST_CASE("unfolding leaves zeros for frames and steps that do not exist") {
  CHECK(unfoldFrames({1, 1, {1}}).values == std::vector<float>{0, 0, 0, 0, 1, 0, 0, 0, 0});
  // Step 3 would see the sixth frame, but there are only three steps.
  CHECK(unfoldFrames({6, 1, {1, 2, 3, 4, 5, 6}}).values ==
        std::vector<float>{0, 0, 0, 0, 1, 2, 2, 3, 4, 2, 3, 4, 4, 5, 6, 0, 0, 0});
}

TEST_CASE("a sound gives a row for each 40 ms") {
  const AudioSettings mel = Folder().audio(), raw = Folder("gemma4_unified").audio();
  const auto [length, melRows, rawRows] = GENERATE(table<size_t, size_t, size_t>(
      {{161, 1, 1}, {640, 1, 1}, {641, 1, 2}, {800, 1, 2}, {801, 2, 2}, {480000, 750, 750}}));
  CHECK(audioRows(silence(length), mel, "a").count == melRows);
  CHECK(audioRows(silence(length), raw, "a").count == rawRows);
  for (const AudioSettings &settings : {mel, raw})
    CHECK(audioRows(silence(161), settings, "a").width == size_t(rowWidth(settings)));
}

TEST_CASE("a sound that the model cannot take is refused") {
  const AudioSettings mel = Folder().audio(), raw = Folder("gemma4_unified").audio();
  for (const AudioSettings &settings : {mel, raw}) {
    CHECK(audioRows(silence(30 * 44100, 44100), settings, "a").count == 750);
    CHECK_THROWS_WITH(audioRows(silence(30 * 44100 + 1, 44100), settings, "a"),
                      Contains("a lasts 30.00006 s, but the model takes at most 30 s"));
    CHECK_THROWS_WITH(audioRows(silence(0), settings, "a"), Contains("needs at least"));
    CHECK_THROWS_WITH(audioRows(silence(999, 0), settings, "a"), Contains("the rate must be"));
    CHECK_THROWS_WITH(audioRows({8000, std::vector<float>(999, NAN)}, settings, "a"),
                      Contains("not finite"));
  }
  CHECK_THROWS_WITH(audioRows(silence(160), mel, "a"), Contains("a lasts 10 ms"));
}

TEST_CASE("the processor's own file wins over the older ones, and those over the defaults") {
  const Folder folder;
  CHECK(folder.audio().pack() == AudioSettings{.mels = 128}.pack());

  folder.write("preprocessor_config.json", R"({"feature_size": 2, "per_bin_mean": [[[1, 2]]]})");
  CHECK(folder.audio().means == std::vector<double>{1, 2});

  folder.write("processor_config.json", R"({"audio_seq_length": 100,
    "feature_extractor": {"feature_size": 64, "dither": 0.0}})");
  CHECK(folder.audio().pack() == AudioSettings{.maxSamples = 64000, .mels = 64}.pack());
}

TEST_CASE("a model has no asset for a medium that it does not take") {
  CHECK(Folder("gemma3").assets().empty());
  const Folder folder;
  folder.write("config.json",
               R"({"model_type": "gemma4", "audio_config": null, "vision_config": {}})");
  CHECK_FALSE(folder.assets().contains(kAudioSettingsAsset));
  CHECK(rlxc::readAudioAssets(folder.write("model.gguf", "GGUF")).empty());
}

TEST_CASE("options that are wrong or not supported are named") {
  const auto [options, message] = GENERATE(table<std::string, std::string>(
      {{R"("dither": 0.01)", "\"dither\": 0.01, but rlxc supports only 0"},
       {R"("preemphasis": 0.97)", "\"preemphasis\""},
       {R"("padding_side": "left")", "\"padding_side\""},
       {R"("feature_extractor_type": "WhisperFeatureExtractor")", "\"feature_extractor_type\""},
       {R"("frame_length": 512)", "\"frame_length\": 512, but 320"},
       {R"("feature_size": "many")", "\"feature_size\""},
       {R"("per_bin_mean": [1, "2"])", "\"per_bin_mean\""},
       {R"("per_bin_stddev": [1, 2])", "128 mel bands, but 2"},
       {R"("hop_length_ms": 0)", "step between audio frames"}}));
  const Folder folder;
  folder.write("preprocessor_config.json", "{" + options + "}");
  CHECK_THROWS_WITH(folder.assets(), Contains("preprocessor_config.json") && Contains(message));
}

TEST_CASE("damaged settings in a plan are refused") {
  CHECK_THROWS_WITH(AudioSettings::unpack("{}", "m.rlx"), Contains("of m.rlx are damaged"));
  CHECK_THROWS_WITH(AudioSettings::unpack(AudioSettings{.mels = 8, .fftLength = 64}.pack(), "m"),
                    Contains("length of the FFT"));
}
