#include "runtime/media/Preprocessor.h"

#include "runtime/media/Kinds.h"
#include "runtime/support/Fail.h"

#include <utility>

namespace rlx {
namespace {

constexpr std::string_view kMismatch = "Its processor's files do not belong to its weights.";

} // namespace

Preprocessor::Preprocessor(Plan encoder, MediaKind kind, const MediaOptions &options,
                           std::string_view model)
    : encoder_(std::move(encoder)) {
  const bool isAudio = kind == MediaKind::Audio;
  if (const MediaKind taken = kindTakenBy(encoder_.info()); isAudio != (taken == MediaKind::Audio))
    fail("{} is an {} encoder, and takes no {}", model, nameOf(taken), nameOf(kind));
  const char *imageAsset = kind == MediaKind::Image ? kImageSettingsAsset : kVideoSettingsAsset;
  const std::string_view settings = assetText(encoder_, isAudio ? kAudioSettingsAsset : imageAsset);
  if (settings.empty())
    fail("{0} does not say how to preprocess {1} files. Compile it from a checkpoint that has its "
         "processor_config.json or preprocessor_config.json.",
         model, nameOf(kind));

  if (isAudio) {
    audio_ = AudioSettings::unpack(settings, model);
    if (const int width = rowWidth(audio_); width != encoder_.info().inputWidth)
      fail("{} makes rows of {} numbers from a sound, but its encoder takes {}. {}", model, width,
           encoder_.info().inputWidth, kMismatch);
    return;
  }
  image_ = ImageSettings::unpack(settings, model);
  if (options.tokens)
    image_ = image_.withTokens(*options.tokens);
  checkImageSettings(model);
}

void Preprocessor::checkImageSettings(std::string_view model) const {
  const PlanInfo::Encoder &shape = *encoder_.info().encoder;
  const int side = shape.patch * shape.pool;
  if (image_.fit == ImageSettings::Fit::TokenBudget && image_.tokenSide != side)
    fail("{} gives a token {} pixels a side, but its encoder takes {}. {}", model, image_.tokenSide,
         side, kMismatch);
  const std::optional<ImageSize> size = image_.fixedSize();
  if (size && shape.height > 0 && *size != ImageSize{shape.height, shape.width})
    fail("{} resizes images to {} x {} pixels, but its encoder takes {} x {}. {}", model,
         size->width, size->height, shape.width, shape.height, kMismatch);
}

std::vector<EncoderInput> Preprocessor::operator()(const Image &image,
                                                   std::string_view name) const {
  if (name.empty())
    name = "the image";
  std::vector<EncoderInput> inputs;
  try {
    inputs = preprocess(image, image_);
  } catch (const Error &error) {
    fail("{}: {}", name, error.what());
  }
  const PlanInfo &info = encoder_.info();
  const PlanInfo::Encoder &shape = *info.encoder;
  const EncoderInput &input = inputs.front(); // Tiles are all of one size.
  if (shape.height > 0 && (input.height != shape.height || input.width != shape.width))
    fail("{} reaches the encoder as {} x {} pixels, but it takes {} x {}. Resize it first.", name,
         input.width, input.height, shape.width, shape.height);
  if (const size_t patches = inputRows(info, {&input, 1}); std::cmp_greater(patches, info.context))
    fail("{} has {} patches, but the encoder takes at most {}", name, patches, info.context);
  return inputs;
}

std::vector<EncoderInput> Preprocessor::operator()(const Audio &audio,
                                                   std::string_view name) const {
  if (name.empty())
    name = "the sound";
  AudioRows rows = audioRows(audio, audio_, name);
  if (std::cmp_greater(rows.count, encoder_.info().context))
    fail("{} has {} rows, but the encoder takes at most {}. Split it into shorter parts.", name,
         rows.count, encoder_.info().context);
  std::vector<EncoderInput> inputs;
  inputs.push_back({int(rows.count), int(rows.width), std::move(rows.values)});
  return inputs;
}

std::vector<EncoderInput> Preprocessor::load(const std::filesystem::path &file) const {
  if (kindTakenBy(encoder_.info()) == MediaKind::Audio)
    return (*this)(Audio::load(file), file.native());
  return (*this)(Image::load(file), file.native());
}

MediaKind kindTakenBy(const PlanInfo &encoder) {
  return encoder.encoder->patch == 0 ? MediaKind::Audio : MediaKind::Image;
}

size_t inputRows(const PlanInfo &encoder, std::span<const EncoderInput> inputs) {
  size_t numbers = 0;
  for (const EncoderInput &input : inputs)
    numbers += input.values.size();
  return numbers / encoder.inputWidth;
}

size_t featureRows(const PlanInfo &encoder, std::span<const EncoderInput> inputs) {
  size_t rows = 0;
  for (const EncoderInput &input : inputs)
    rows += encoder.encoder->featureRows(input.height, input.width);
  return rows;
}

std::vector<Features> encodeBatch(const Plan &encoder,
                                  std::span<const std::vector<EncoderInput>> media) {
  const size_t width = encoder.info().encoder->featureWidth;
  std::vector<Features> results(media.size(), {width});
  std::vector<EncoderItem> items;
  for (size_t index = 0; index < media.size(); ++index) {
    results[index].values.resize(featureRows(encoder.info(), media[index]) * width);
    std::span<float> rest = results[index].values;
    for (const EncoderInput &input : media[index]) {
      const size_t numbers = featureRows(encoder.info(), {&input, 1}) * width;
      items.push_back({input.values, input.height, input.width, rest.first(numbers)});
      rest = rest.subspan(numbers);
    }
  }
  encoder.encode(items);
  return results;
}

std::string_view assetText(const Plan &plan, std::string_view name) {
  const std::span<const std::byte> bytes = plan.asset(name);
  return {reinterpret_cast<const char *>(bytes.data()), bytes.size()};
}

} // namespace rlx
