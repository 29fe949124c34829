#pragma once

#include "rlx/Media.h"
#include "rlx/Plan.h"
#include "runtime/audio/AudioRows.h"
#include "runtime/image/Preprocess.h"

namespace rlx {

/// A picture, or for a sound `height` rows of `width` numbers.
using EncoderInput = Pixels;

/// Turns media of one kind into an encoder's inputs, as the settings in its plan say. An input that
/// the encoder could not take is an error here, before any work. Any thread may use it.
class Preprocessor {
public:
  /// Fails if the plan has no such settings, or they do not fit it. Errors call it by `model`.
  Preprocessor(Plan encoder, MediaKind kind, const MediaOptions &options, std::string_view model);

  const Plan &encoder() const { return encoder_; }
  /// How many frames to take from a video file.
  int videoFrames() const { return image_.frames; }

  /// One input, or one for each tile. Errors call the medium by `name`, if it is not empty.
  std::vector<EncoderInput> operator()(const Image &image, std::string_view name) const;
  std::vector<EncoderInput> operator()(const Audio &audio, std::string_view name) const;
  /// The same for a picture's or a sound's file.
  std::vector<EncoderInput> load(const std::filesystem::path &file) const;

private:
  void checkImageSettings(std::string_view model) const;

  Plan encoder_;
  ImageSettings image_;
  AudioSettings audio_;
};

/// Image or Audio.
MediaKind kindTakenBy(const PlanInfo &encoder);

/// The rows that an encoder computes for an input: its patches, or a sound's rows.
size_t inputRows(const PlanInfo &encoder, std::span<const EncoderInput> inputs);
size_t featureRows(const PlanInfo &encoder, std::span<const EncoderInput> inputs);

/// The features of several media in one batch, each medium's inputs joined.
std::vector<Features> encodeBatch(const Plan &encoder,
                                  std::span<const std::vector<EncoderInput>> media);

std::string_view assetText(const Plan &plan, std::string_view name);

} // namespace rlx
