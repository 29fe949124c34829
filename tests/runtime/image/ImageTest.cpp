#include "compiler/import/image/ImageAssets.h"
#include "runtime/image/Preprocess.h"
#include "tests/support/TempDir.h"

#include <catch2/catch.hpp>

using Catch::Contains;
using rlx::Image;
using rlx::ImageSettings;
using rlx::ImageSize;
using Fit = ImageSettings::Fit;

namespace {

using Files = std::map<std::string, std::string>;

rlxc::Assets assetsOf(const Files &files) {
  const rlx::test::TempDir folder;
  for (const auto &[name, text] : files)
    folder.write(name, text);
  return rlxc::readImageAssets(folder.path());
}

std::string configOf(std::string_view modelType) {
  return fmt::format(R"({{"model_type": "{}", "vision_config": {{}}}})", modelType);
}

ImageSettings settingsIn(const Files &files, const char *asset = rlx::kImageSettingsAsset) {
  return ImageSettings::unpack(assetsOf(files).at(asset), "the model");
}

ImageSettings settingsOf(std::string_view modelType, const std::string &processor) {
  return settingsIn(
      {{"config.json", configOf(modelType)}, {"preprocessor_config.json", processor}});
}

Image grey(int width, int height) {
  return {width, height, std::vector<uint8_t>(size_t{3} * width * height, 51)};
}

} // namespace

TEST_CASE("omitted keys take the defaults of the processor's class") {
  const ImageSettings vit = settingsOf("vit", R"({"size": 384})");
  CHECK(vit.fixedSize() == ImageSize{384, 384});
  CHECK(vit.filter == rlx::ResizeFilter::Bilinear);
  CHECK(vit.scale == 1 / 255.f);
  CHECK(vit.mean == std::array{.5f, .5f, .5f});

  const ImageSettings dino = settingsOf("dinov2", R"({"size": 256})");
  CHECK(dino.fit == Fit::ShortestEdge);
  CHECK(dino.shortestEdge == 256);
  CHECK(dino.fixedSize() == ImageSize{224, 224});
  CHECK(dino.deviation[2] == 0.27577711f);
  CHECK_FALSE(settingsOf("dinov2", R"({"do_center_crop": false})").fixedSize());

  CHECK(settingsOf("siglip", "{}").filter == rlx::ResizeFilter::Bicubic);
  CHECK(settingsOf("llama4", "{}").fixedSize() == ImageSize{336, 336});
  CHECK(settingsOf("gemma3", R"({"do_pan_and_scan": null})").fit == Fit::Stretch);
  CHECK(settingsOf("vit", R"({"do_normalize": null})").mean[0] == 0);
}

TEST_CASE("the file's class counts before the model's") {
  for (const char *processor : {R"({"feature_extractor_type": "DeiTFeatureExtractor"})",
                                R"({"image_processor_type": "DeiTImageProcessorFast"})"}) {
    const ImageSettings settings = settingsOf("vit", processor);
    CHECK(settings.size == ImageSize{256, 256});
    CHECK(settings.fixedSize() == ImageSize{224, 224});
  }
}

TEST_CASE("processor_config.json counts before the separate files") {
  Files files = {{"config.json", configOf("gemma4")},
                 {"processor_config.json", R"({"processor_class": "Gemma4Processor"})"},
                 {"preprocessor_config.json", "\xef\xbb\xbf{}\r\n"}};
  CHECK(settingsIn(files).tokens == 280);
  CHECK(settingsIn(files).tokenSide == 48);
  CHECK(settingsIn(files).frames == 0);
  CHECK(settingsIn(files, rlx::kVideoSettingsAsset).tokens == 70);
  CHECK(settingsIn(files, rlx::kVideoSettingsAsset).frames == 32);

  files["video_preprocessor_config.json"] = R"({"num_frames": 8})";
  CHECK(settingsIn(files, rlx::kVideoSettingsAsset).frames == 8);

  files["processor_config.json"] = R"({"image_processor": {"max_soft_tokens": 560},
                                       "video_processor": {"num_frames": 4}})";
  CHECK(settingsIn(files).tokens == 560);
  CHECK(settingsIn(files, rlx::kVideoSettingsAsset).frames == 4);

  files["processor_config.json"] = R"({"video_processor": {"do_sample_frames": false}})";
  CHECK_THROWS_WITH(assetsOf(files), Contains("has \"do_sample_frames\": false"));
  files["processor_config.json"] = R"({"video_processor": {"num_frames": 1025}})";
  CHECK_THROWS_WITH(assetsOf(files), Contains("from 1 to 1024"));

  files["processor_config.json"] = R"({"video_processor": {"fps": 2, "num_frames": null}})";
  CHECK_THROWS_WITH(assetsOf(files), Contains("processor_config.json has \"fps\": 2"));
}

TEST_CASE("there are no assets without a vision part or a processor file") {
  CHECK(assetsOf({{"config.json", configOf("siglip")}}).empty());
  for (const char *config :
       {R"({"model_type": "gemma3_text"})", R"({"model_type": "gemma4", "vision_config": null})"})
    CHECK(assetsOf({{"config.json", config}, {"preprocessor_config.json", "{}"}}).empty());
  const rlx::test::TempDir folder;
  CHECK(rlxc::readImageAssets(folder.write("model.gguf", "GGUF")).empty());
}

TEST_CASE("an option that cannot be followed is named") {
  const auto [modelType, key, rest] = GENERATE(table<std::string, std::string, std::string>({
      {"gemma3", "do_pan_and_scan", "true"},
      {"gemma4", "do_resize", "false"},
      {"gemma4", "max_soft_tokens", "100"},
      {"gemma4", "patch_size", "0"},
      {"llama4", "max_patches", "100000"},
      {"llama4", "size", "[336, 448]"},
      {"vit", "crop_size", "null, \"do_center_crop\": true"},
      {"vit", "do_rescale", "\"yes\""},
      {"vit", "image_mean", "[1, 2]"},
      {"vit", "image_processor_type", "\"ConvNextImageProcessor\""},
      {"vit", "image_std", "[1, 0, 1]"},
      {"vit", "pad_size", "256, \"do_pad\": true"},
      {"vit", "resample", "6"},
      {"vit", "rescale_factor", "1e99"},
      {"vit", "size", "-1"},
      {"vit", "size", "18446744073709551615"},
      {"vit", "size", R"({"shortest_edge": 224, "longest_edge": 400})"},
  }));
  CHECK_THROWS_WITH(settingsOf(modelType, fmt::format(R"({{"{}": {}}})", key, rest)),
                    Contains("preprocessor_config.json has \"" + key + "\""));
}

TEST_CASE("a classifier has labels") {
  const auto labels = [](std::string_view architecture, std::string_view rest) {
    return assetsOf(
        {{"config.json", fmt::format(R"({{"model_type": "vit", "architectures": ["{}"]{}}})",
                                     architecture, rest)}})[rlx::kLabelsAsset];
  };
  const char *classifier = "ViTForImageClassification";
  CHECK(labels(classifier, R"(, "id2label": {"2": "café", "0": "cat"})") ==
        R"(["cat","LABEL_1","café"])");
  CHECK(labels(classifier, "") == R"(["LABEL_0","LABEL_1"])");
  CHECK(labels(classifier, R"(, "num_labels": 1)") == R"(["LABEL_0"])");
  CHECK(labels("ViTModel", R"(, "id2label": {"0": "cat"})").empty());
  CHECK_THROWS_WITH(labels(classifier, R"(, "id2label": {"cat": 0})"), Contains("id2label"));
}

TEST_CASE("a caller may choose any budget that the processor allows") {
  const ImageSettings settings = settingsOf("gemma4", "{}");
  CHECK(settings.withTokens(1120).tokens == 1120);
  CHECK_THROWS_WITH(settings.withTokens(100), Contains("70, 140, 280, 560, 1120 tokens, not 100"));
  CHECK_THROWS_WITH(settingsOf("vit", "{}").withTokens(70), Contains("no token budget"));
}

TEST_CASE("damaged settings are refused") {
  CHECK_THROWS_WITH(ImageSettings::unpack("{}", "a.rlx"), Contains("a.rlx are damaged"));
  CHECK_THROWS_WITH(ImageSettings::unpack(ImageSettings{.fit = Fit::Tiles}.pack(), "a.rlx"),
                    Contains("a.rlx are damaged"));
}

TEST_CASE("the thinnest images keep their colour") {
  const char *modelType = GENERATE("vit", "dinov2", "gemma4", "llama4");
  const Image image = GENERATE(grey(1, 1), grey(1, Image::kMaxSide), grey(Image::kMaxSide, 1));
  const ImageSettings settings = settingsOf(modelType, R"({"do_normalize": false})");
  const rlx::Pixels pixels = rlx::preprocess(image, settings).at(0);
  CHECK(pixels.values.size() == size_t{3} * pixels.height * pixels.width);
  CHECK(pixels.values[0] == Approx(0.2));
}

TEST_CASE("images that cannot be preprocessed are refused") {
  const ImageSettings uncropped = settingsOf("dinov2", R"({"do_center_crop": false})");
  CHECK_THROWS_WITH(rlx::preprocess(grey(1, 50000), uncropped), Contains("too large"));
  CHECK_THROWS_WITH(rlx::preprocess({}, uncropped), Contains("0 x 0"));
  CHECK_THROWS_WITH(rlx::preprocess({2, 2, {1, 2, 3}}, uncropped),
                    Contains("needs 12 bytes of RGB, but has 3"));
}
