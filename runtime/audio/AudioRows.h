#pragma once

#include "rlx/Audio.h"
#include "runtime/audio/AudioSettings.h"

namespace rlx {

/// `[count, width]`, row after row.
struct AudioRows {
  size_t count = 0;
  size_t width = 0;
  std::vector<float> values;
};

/// What the encoder takes, one row for each of the prompt's placeholders: unfolded log-mel frames
/// or raw samples. A sound too long for the model, or too short for a row, is an error that calls
/// it by `name`.
AudioRows audioRows(const Audio &audio, const AudioSettings &settings, std::string_view name);

/// The width of those rows.
int rowWidth(const AudioSettings &settings);

/// The first step: resamples, and gives `[frames, mels]`, or `[frames, hop]` ending in zeros.
AudioRows audioFrames(const Audio &audio, const AudioSettings &settings, std::string_view name);

/// The second, for log-mel frames: what two convolutions of size 3 and stride 2 see for each of
/// their outputs. Row t is `[3, 3, mels]`: for each step s = 2t-1, 2t, 2t+1 of the first, the
/// frames 2s-1, 2s, 2s+1. A frame that does not exist is zeros, and so are all three of a step that
/// does not, which equals masking that step if the first layer has no bias.
AudioRows unfoldFrames(const AudioRows &frames);

} // namespace rlx
