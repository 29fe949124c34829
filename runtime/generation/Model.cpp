#include "rlx/Model.h"

#include "runtime/generation/CodecState.h"
#include "runtime/media/Kinds.h"
#include "runtime/media/MediaPart.h"
#include "runtime/support/Fail.h"

namespace rlx {
namespace {

template <class Source>
std::shared_ptr<MediaPart> partOf(const Preprocessor &preprocessor, const Source &source,
                                  std::string_view name, double seconds = 0) {
  return std::make_shared<MediaPart>(preprocessor.encoder(), preprocessor(source, name), seconds);
}

std::vector<std::shared_ptr<MediaPart>> framesOf(const Preprocessor &preprocessor,
                                                 const Video &video, std::string_view name) {
  std::vector<std::shared_ptr<MediaPart>> parts;
  for (const auto &[image, seconds] : video.frames) {
    const std::string frame =
        fmt::format("frame {} of {}", parts.size() + 1, name.empty() ? "the video" : name);
    parts.push_back(partOf(preprocessor, image, frame, seconds));
  }
  return parts;
}

} // namespace

Model Model::load(const std::filesystem::path &path, const LoadOptions &options) {
  const Plan plan = Plan::load(path, options);
  return {plan, TextCodec(std::make_shared<const TextCodec::State>(
                    path.string(), std::make_shared<Plan>(plan), plan.asset(kTokenizerAsset),
                    plan.asset(kTextSettingsAsset)))};
}

const SamplingOptions &Model::samplingDefaults() const { return codec_.state_->settings.sampling; }

std::optional<Token> Model::maskToken() const { return codec_.state_->settings.maskToken; }

Preprocessor Model::preprocessor(MediaKind kind, const MediaOptions &options) const {
  const TextCodec::State &codec = *codec_.state_;
  const std::optional<Plan> tower = plan_.tower(towerOf(kind));
  if (!tower)
    fail("{} takes no {}, as it has no {} tower. Towers come only from a Hugging Face checkpoint "
         "that has them, compiled without --part.",
         codec.name, nameOf(kind), towerOf(kind));
  requireMarkers(codec.settings.media, kind, codec.name);
  return {*tower, kind, options, codec.name};
}

Medium Model::prepare(const Image &image, const MediaOptions &options) const {
  return {MediaKind::Image,
          std::vector{partOf(preprocessor(MediaKind::Image, options), image, options.name)}};
}

Medium Model::prepare(const Audio &audio, const MediaOptions &options) const {
  return {MediaKind::Audio,
          std::vector{partOf(preprocessor(MediaKind::Audio, options), audio, options.name)}};
}

Medium Model::prepare(const Video &video, const MediaOptions &options) const {
  return {MediaKind::Video, framesOf(preprocessor(MediaKind::Video, options), video, options.name)};
}

Medium Model::prepareFile(MediaKind kind, const std::filesystem::path &path,
                          const MediaOptions &options) const {
  const Preprocessor steps = preprocessor(kind, options);
  if (kind == MediaKind::Video)
    return {kind, framesOf(steps, Video::load(path, steps.videoFrames()), path.native())};
  return {kind, std::vector{std::make_shared<MediaPart>(steps.encoder(), steps.load(path))}};
}

std::optional<Token> Model::placeholder(MediaKind kind) const {
  const MediaMarkers &markers = codec_.state_->settings.media;
  const auto found = markers.find(kind);
  return found == markers.end() ? std::nullopt : std::optional(found->second.placeholder);
}

Prompt Model::rawPrompt(std::string_view text, std::vector<Medium> media) const {
  std::vector<Token> tokens = codec_.state_->asPrompt({std::string(text)}, media);
  return {std::move(tokens), std::move(media)};
}

Prompt Model::chatPrompt(std::string_view request, std::vector<Medium> media,
                         std::string_view name) const {
  const TextCodec::State &codec = *codec_.state_;
  const bool oneCallATurn =
      codec.settings.tools && codec.settings.tools->style == ToolFormat::Style::Bare;
  const MediaRequest parts(request, name, codec.requireChatTemplate(), oneCallATurn);
  if (parts.usesTools)
    codec.requireToolFormat();
  for (const MediaKind kind : parts.kinds)
    requireMarkers(codec.settings.media, kind, codec.name);
  if (parts.kinds.size() != media.size())
    fail("{} has {} parts that are media, but {} media came with it", name, parts.kinds.size(),
         media.size());
  for (size_t index = 0; index < media.size(); ++index)
    if (parts.kinds[index] != media[index].kind())
      fail("{} has {} as its medium {}, but {} came in that place", name,
           nameOf(parts.kinds[index]), index + 1, nameOf(media[index].kind()));
  std::vector<Token> tokens =
      codec.asPrompt(codec.requireChatTemplate().render(parts.json, name), media);
  return {std::move(tokens), std::move(media), /*isChat=*/true};
}

} // namespace rlx
