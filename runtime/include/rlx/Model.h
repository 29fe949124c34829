#pragma once

#include "rlx/Audio.h"
#include "rlx/Media.h"
#include "rlx/Plan.h"
#include "rlx/Sampling.h"
#include "rlx/TextCodec.h"
#include "rlx/Video.h"

#include <filesystem>

namespace rlx {

class Preprocessor;

struct Prompt {
  /// Among them is a placeholder for each row of the media.
  std::vector<Token> tokens;
  /// Those of each kind fill that kind's placeholders in order.
  std::vector<Medium> media;
  /// Whether a reply follows, which is a new text and may start with thinking.
  bool isChat = false;
};

/// A loaded plan with its tokenizer, chat template and defaults. Copies share them, and any number
/// of sessions on any threads may use one model.
class Model {
public:
  /// A plan holds native code, so load only those that you trust.
  static Model load(const std::filesystem::path &path, const LoadOptions &options = {});

  const Plan &plan() const { return plan_; }
  const TextCodec &codec() const { return codec_; }
  /// How the checkpoint asks to be sampled. Start from a copy to change a part of it.
  const SamplingOptions &samplingDefaults() const;
  /// What a diffusion model reads at the places that it is to fill in.
  std::optional<Token> maskToken() const;

  /// Preprocesses a medium for this model's tower, which does not run yet. One that the model
  /// cannot take, or that is past its limit, is an error.
  Medium prepare(const Image &image, const MediaOptions &options = {}) const;
  Medium prepare(const Audio &audio, const MediaOptions &options = {}) const;
  Medium prepare(const Video &video, const MediaOptions &options = {}) const;
  /// The same from a file. Of a video it takes as many frames as the checkpoint says.
  Medium prepareFile(MediaKind kind, const std::filesystem::path &path,
                     const MediaOptions &options = {}) const;
  /// The token that stands for a row of such a medium, if the model has one.
  std::optional<Token> placeholder(MediaKind kind) const;

  /// Text to continue, with a marker such as <start_of_image> for each medium. A BOS is added if
  /// the model wants one and the text does not start with it.
  Prompt rawPrompt(std::string_view text, std::vector<Medium> media = {}) const;
  /// A request as rlx/TextCodec.h describes it, with a medium for each of its content parts of the
  /// types image, image_url, audio, input_audio and video, in order. No part's data or URL is read.
  /// Messages may be in OpenAI's shape. Tools, for a model that cannot use them, are an error.
  Prompt chatPrompt(std::string_view request, std::vector<Medium> media = {},
                    std::string_view name = "the request") const;

private:
  Model(Plan plan, TextCodec codec) : plan_(std::move(plan)), codec_(std::move(codec)) {}
  Preprocessor preprocessor(MediaKind kind, const MediaOptions &options) const;

  Plan plan_;
  TextCodec codec_;
};

} // namespace rlx
