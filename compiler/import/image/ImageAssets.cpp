#include "compiler/import/image/ImageAssets.h"

#include "compiler/import/CheckpointFiles.h"
#include "compiler/import/settings/Settings.h"
#include "rlx/Video.h"
#include "runtime/image/ImageSettings.h"
#include "runtime/support/Fail.h"

#include <charconv>

namespace fs = std::filesystem;

namespace rlxc {
namespace {

using rlx::ImageSettings;
using rlx::ImageSize;
using rlx::Json;
using Fit = ImageSettings::Fit;

constexpr int kMaxLabels = 1'000'000;

/// Which options a class of transformers heeds.
enum class Steps { Plain, Gemma3, Llama4, Gemma4 };

struct ProcessorClass {
  /// Without "ImageProcessor" or "VideoProcessor".
  std::string_view name;
  /// The model_type that has this class when the file names none.
  std::string_view modelType;
  Steps steps;
  /// What differs from kDefaults.
  const char *defaults;
};

constexpr const char *kDefaults = R"({
  "do_resize": true, "size": {"height": 224, "width": 224}, "default_to_square": true,
  "resample": 2, "do_rescale": true, "rescale_factor": 0.00392156862745098,
  "do_normalize": true, "image_mean": 0.5, "image_std": 0.5})";

constexpr const char *kGemma4Defaults = R"({
  "resample": 3, "do_normalize": false, "image_mean": 0, "image_std": 1,
  "patch_size": 16, "pooling_kernel_size": 3, "max_soft_tokens": 280})";

/// What differs again for Gemma 4's video.
constexpr const char *kVideoDefaults = R"({
  "do_normalize": true, "max_soft_tokens": 70, "do_sample_frames": true, "num_frames": 32})";

constexpr const char *kSiglipDefaults = R"({"resample": 3, "default_to_square": false})";

constexpr ProcessorClass kClasses[] = {
    {"Bit", "dinov2", Steps::Plain, R"({
      "resample": 3, "size": {"shortest_edge": 224}, "default_to_square": false,
      "do_center_crop": true, "crop_size": 224, "image_mean": [0.48145466, 0.4578275, 0.40821073],
      "image_std": [0.26862954, 0.26130258, 0.27577711]})"},
    {"DeiT", "deit", Steps::Plain,
     R"({"resample": 3, "size": [256, 256], "do_center_crop": true, "crop_size": 224})"},
    {"Gemma3", "gemma3", Steps::Gemma3, "{}"},
    {"Gemma4", "gemma4", Steps::Gemma4, kGemma4Defaults},
    {"Gemma4Unified", "gemma4_unified", Steps::Gemma4, kGemma4Defaults},
    {"Llama4", "llama4", Steps::Llama4, R"({"size": [336, 336], "max_patches": 16})"},
    {"Siglip", "siglip", Steps::Plain, kSiglipDefaults},
    {"Siglip", "siglip_vision_model", Steps::Plain, kSiglipDefaults},
    {"ViT", "vit", Steps::Plain, "{}"},
};

std::array<float, 3> readPerChannel(const Settings &options, const char *key) {
  const Json &value = options[key];
  if (value.is_array() && value.size() != 1 && value.size() != 3)
    options.failExpected(key, "one number or a list of three");
  std::array<float, 3> numbers;
  for (size_t c = 0; c < 3; ++c)
    numbers[c] = options.numberIn(key, value.is_array() ? value[c % value.size()] : value);
  return numbers;
}

int readSide(const Settings &options, const char *key, const Json &value) {
  return options.integerIn(key, value, 1, ImageSettings::kMaxSide);
}

/// 224, [224, 224] or {"height": 224, "width": 224}.
ImageSize readSize(const Settings &options, const char *key) {
  const Json &value = options[key];
  const auto side = [&](const Json &part) { return readSide(options, key, part); };
  if (value.is_number())
    return {side(value), side(value)};
  if (value.is_array() && value.size() == 2)
    return {side(value[0]), side(value[1])};
  if (value.size() != 2 || !value.contains("height") || !value.contains("width"))
    options.refuse(key, "which rlxc does not support. Give a height and a width.");
  return {side(value["height"]), side(value["width"])};
}

const ProcessorClass *classOfModel(const Settings &config) {
  const auto *found =
      std::ranges::find(kClasses, config.text("model_type"), &ProcessorClass::modelType);
  return found == std::end(kClasses) ? nullptr : found;
}

/// The class that `key` names, as in "ViT" + `suffix`, or else `fallback`.
ProcessorClass namedClass(const Settings &options, const char *key, std::string_view suffix,
                          const ProcessorClass &fallback) {
  const std::string name = options.text(key);
  // The file of a model that also hears may describe only its audio.
  if (name.empty() || name.ends_with("AudioFeatureExtractor"))
    return fallback;
  for (const ProcessorClass &known : kClasses)
    for (const char *backend : {"", "Fast", "Pil"})
      if (name == fmt::format("{}{}{}", known.name, suffix, backend))
        return known;
  options.refuse(key, fmt::format("which rlxc does not support. This kind of model has {}{}.",
                                  fallback.name, suffix));
}

void readResize(const Settings &options, ImageSettings &settings) {
  const Json &size = options["size"];
  if (!options.flag("do_resize")) {
    settings.fit = Fit::Keep;
  } else if (size.size() == 1 && size.contains("shortest_edge")) {
    settings.fit = Fit::ShortestEdge;
    settings.shortestEdge = readSide(options, "size", size["shortest_edge"]);
  } else if (size.is_number() && !options.flag("default_to_square")) {
    settings.fit = Fit::ShortestEdge;
    settings.shortestEdge = readSide(options, "size", size);
  } else {
    settings.size = readSize(options, "size");
  }
}

void readTiles(const Settings &options, ImageSettings &settings) {
  settings.fit = Fit::Tiles;
  settings.size = readSize(options, "size");
  if (settings.size.height != settings.size.width)
    options.refuse("size", "but tiles must be square");
  settings.maxTiles = options.integer("max_patches", 1, ImageSettings::kMaxTiles);
  settings.fillTiles = options.flag("resize_to_max_canvas");
  settings.bfloat16 = options.flag("do_rescale") && options.flag("do_normalize");
}

void readTokenBudget(const Settings &options, ImageSettings &settings) {
  settings.fit = Fit::TokenBudget;
  settings.tokenSide =
      options.integer("patch_size", 1, 256) * options.integer("pooling_kernel_size", 1, 16);
  settings.allowedTokens = {70, 140, 280, 560, 1120};
  settings.tokens = options.integer("max_soft_tokens", 70, 1120);
  if (std::ranges::count(settings.allowedTokens, settings.tokens) == 0)
    options.refuse("max_soft_tokens", "where 70, 140, 280, 560 or 1120 was expected");
}

ImageSettings readSettings(Settings &options, const ProcessorClass &processor) {
  options.addDefaults(processor.defaults);
  options.addDefaults(kDefaults);

  ImageSettings settings;
  switch (processor.steps) {
  case Steps::Plain:
    readResize(options, settings);
    if (options.flag("do_center_crop"))
      settings.crop = readSize(options, "crop_size");
    if (options.flag("do_pad") && options.has("pad_size"))
      options.refuse("pad_size", "but rlxc does not support padding");
    break;
  case Steps::Gemma3:
    readResize(options, settings);
    if (options.flag("do_pan_and_scan"))
      options.refuse("do_pan_and_scan", "which rlxc does not support. Set it to false, and each "
                                        "image is seen whole, without further crops.");
    break;
  case Steps::Llama4:
    readTiles(options, settings);
    break;
  case Steps::Gemma4:
    readTokenBudget(options, settings);
    break;
  }
  if (settings.fit != Fit::Keep) {
    if (!options.flag("do_resize"))
      options.refuse("do_resize", "but this kind of model needs its images resized");
    settings.filter = rlx::ResizeFilter(options.integer("resample", 0, 5));
  }

  if (options.flag("do_rescale"))
    settings.scale = options.number("rescale_factor");
  if (options.flag("do_normalize")) {
    settings.mean = readPerChannel(options, "image_mean");
    settings.deviation = readPerChannel(options, "image_std");
    if (std::ranges::count(settings.deviation, 0) > 0)
      options.refuse("image_std", "but it must not be zero");
  }
  return settings;
}

ImageSettings readImageSettings(Settings options, const ProcessorClass &ofModel) {
  const ProcessorClass processor =
      options["image_processor_type"].is_null()
          ? namedClass(options, "feature_extractor_type", "FeatureExtractor", ofModel)
          : namedClass(options, "image_processor_type", "ImageProcessor", ofModel);
  return readSettings(options, processor);
}

ImageSettings readVideoSettings(Settings options, const ProcessorClass &ofModel) {
  options.addDefaults(kVideoDefaults);
  ImageSettings settings =
      readSettings(options, namedClass(options, "video_processor_type", "VideoProcessor", ofModel));
  const char *fixedNumber = "but rlxc takes a fixed number of frames. Give num_frames instead.";
  if (!options.flag("do_sample_frames"))
    options.refuse("do_sample_frames", fixedNumber);
  if (options.has("fps"))
    options.refuse("fps", fixedNumber);
  settings.frames = options.integer("num_frames", 1, rlx::Video::kMaxFrames);
  return settings;
}

bool isClassifier(const Settings &config) {
  const Json &architectures = config["architectures"];
  if (architectures.empty())
    return config.has("id2label");
  return architectures.dump().find("ForImageClassification") != std::string::npos;
}

std::string readLabels(const Settings &config) {
  const Json &names = config["id2label"];
  if (!names.is_object() && !names.is_null())
    config.failExpected("id2label", "an object");
  Json labels = Json::array();
  const auto extendTo = [&](size_t count) {
    while (labels.size() < count)
      labels.push_back(fmt::format("LABEL_{}", labels.size()));
  };
  if (config.has("num_labels"))
    extendTo(config.integer("num_labels", 0, kMaxLabels));
  else if (names.is_null())
    extendTo(2);

  for (const auto &[key, name] : names.items()) {
    size_t id = 0;
    const auto [end, error] = std::from_chars(key.data(), key.data() + key.size(), id);
    if (error != std::errc() || *end != '\0' || id >= kMaxLabels)
      config.refuse("id2label", fmt::format("whose keys must be numbers below {}", kMaxLabels));
    extendTo(id + 1);
    labels[id] = name.is_string() ? name : Json(name.dump());
  }
  return labels.dump();
}

} // namespace

Assets readImageAssets(const fs::path &model) {
  if (findGguf(model))
    return {};
  const Settings config = Settings::read(model / "config.json");
  const ProcessorClass *ofModel = classOfModel(config);
  if (!ofModel)
    return {};
  // Only in Gemma 4 does a config without a vision_config mean a model without a tower.
  const bool isGemma4 = ofModel->steps == Steps::Gemma4;
  if (isGemma4 && !config.has("vision_config"))
    return {};

  Assets assets;
  if (const auto options =
          Settings::ofProcessor(model, {"image_processor"}, {"preprocessor_config.json"}))
    assets[rlx::kImageSettingsAsset] = readImageSettings(*options, *ofModel).pack();
  if (isGemma4)
    if (const auto options =
            Settings::ofProcessor(model, {"video_processor"},
                                  {"video_preprocessor_config.json", "preprocessor_config.json"}))
      assets[rlx::kVideoSettingsAsset] = readVideoSettings(*options, *ofModel).pack();
  if (ofModel->steps == Steps::Plain && isClassifier(config)) {
    assets[rlx::kLabelsAsset] = readLabels(config);
    if (config.text("problem_type") == "multi_label_classification")
      assets[rlx::kMultiLabelAsset] = "true";
  }
  return assets;
}

} // namespace rlxc
