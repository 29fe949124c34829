#include "runtime/audio/AudioRows.h"

#include "runtime/audio/AudioFile.h"
#include "runtime/support/Fail.h"

#include <kiss_fftr.h>
#include <soxr.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

namespace rlx {
namespace {

/// An unfolded row holds three frames for each of three steps.
constexpr int kFramesInRow = 9;

size_t divideUp(size_t count, size_t by) { return (count + by - 1) / by; }

/// As librosa does it: at soxr's high quality, and padded with zeros to `length`.
std::vector<float> resample(const Audio &audio, int rate, size_t length, std::string_view name) {
  if (audio.rate == rate)
    return audio.samples;
  std::vector<float> samples(length);
  const soxr_quality_spec_t quality = soxr_quality_spec(SOXR_HQ, 0);
  if (const soxr_error_t error =
          soxr_oneshot(audio.rate, rate, 1, audio.samples.data(), audio.samples.size(), nullptr,
                       samples.data(), length, nullptr, nullptr, &quality, nullptr))
    fail("cannot resample {}: {}", name, error);
  return samples;
}

/// The weights of the FFT bins from `first` on. The others have none.
struct MelBand {
  size_t first = 0;
  std::vector<double> weights;
};

/// Triangles of height 1, whose corners are evenly spaced on HTK's mel scale.
std::vector<MelBand> melBands(const AudioSettings &settings) {
  const double low = std::log1p(settings.minFrequency / 700);
  const double high = std::log1p(settings.maxFrequency / 700);
  const auto corner = [&](int index) {
    return 700 * std::expm1(low + (high - low) * index / (settings.mels + 1));
  };
  const int lastBin = settings.fftLength / 2;
  const int lastFrequency = settings.rate / 2;
  std::vector<MelBand> bands(settings.mels);
  for (int index = 0; index < settings.mels; ++index) {
    const double left = corner(index), peak = corner(index + 1), right = corner(index + 2);
    for (int bin = 0; bin <= lastBin; ++bin) {
      const double frequency = static_cast<double>(lastFrequency) * bin / lastBin;
      if (frequency <= left)
        bands[index].first = bin + 1;
      else if (frequency < right)
        bands[index].weights.push_back(
            std::min((frequency - left) / (peak - left), (right - frequency) / (right - peak)));
    }
  }
  return bands;
}

/// Frames are centred on multiples of the hop, and each needs one sample more than it uses.
size_t samplesOfFirstFrame(const AudioSettings &settings) {
  return settings.mels ? settings.window + 1 - settings.window / 2 : 1;
}

void fillLogMels(std::vector<float> samples, const AudioSettings &settings, AudioRows &frames) {
  samples.insert(samples.begin(), settings.window / 2, 0);
  std::vector<float> hann(settings.window);
  for (int at = 0; at < settings.window; ++at)
    hann[at] = settings.gain * (0.5 - 0.5 * std::cos(2 * std::numbers::pi * at / settings.window));
  const std::vector<MelBand> bands = melBands(settings);

  size_t stateSize = 0;
  kiss_fftr_alloc(settings.fftLength, 0, nullptr, &stateSize);
  std::vector<std::byte> state(stateSize);
  kiss_fftr_cfg fft = kiss_fftr_alloc(settings.fftLength, 0, state.data(), &stateSize);
  std::vector<float> windowed(settings.fftLength);
  std::vector<kiss_fft_cpx> spectrum(settings.fftLength / 2 + 1);
  std::vector<double> magnitudes(spectrum.size());

  for (size_t frame = 0; frame < frames.count; ++frame) {
    std::transform(hann.begin(), hann.end(), &samples[frame * settings.hop], windowed.begin(),
                   std::multiplies());
    kiss_fftr(fft, windowed.data(), spectrum.data());
    std::ranges::transform(spectrum, magnitudes.begin(), [](kiss_fft_cpx bin) {
      return std::sqrt(double{bin.r} * bin.r + double{bin.i} * bin.i);
    });
    for (size_t index = 0; index < bands.size(); ++index) {
      const auto &[first, weights] = bands[index];
      double value = std::log(std::inner_product(weights.begin(), weights.end(),
                                                 magnitudes.data() + first, settings.melFloor));
      if (!settings.means.empty())
        value -= settings.means[index];
      if (!settings.deviations.empty())
        value /= settings.deviations[index];
      frames.values[frame * frames.width + index] = value;
    }
  }
}

} // namespace

AudioRows audioFrames(const Audio &audio, const AudioSettings &settings, std::string_view name) {
  checkRate(audio.rate, name);
  const size_t length = divideUp(audio.samples.size() * settings.rate, audio.rate);
  const size_t least = samplesOfFirstFrame(settings);
  const auto seconds = [&](double samples) { return samples / settings.rate; };
  if (length > static_cast<size_t>(settings.maxSamples))
    fail("{} lasts {:.7g} s, but the model takes at most {:.7g} s. Split it into shorter parts.",
         name, seconds(length), seconds(settings.maxSamples));
  if (length < least)
    fail("{} lasts {:g} ms, but the model needs at least {:g} ms", name, 1000 * seconds(length),
         1000 * seconds(least));

  AudioRows frames;
  frames.count = (length - least) / settings.hop + 1;
  frames.width = settings.mels ? settings.mels : settings.hop;
  frames.values.resize(frames.count * frames.width);
  std::vector<float> samples = resample(audio, settings.rate, length, name);
  if (settings.mels)
    fillLogMels(std::move(samples), settings, frames);
  else
    std::ranges::copy(samples, frames.values.begin());
  if (!std::ranges::all_of(frames.values, [](float value) { return std::isfinite(value); }))
    fail("{} has samples that are not finite, or far outside -1 to 1", name);
  return frames;
}

AudioRows unfoldFrames(const AudioRows &frames) {
  const auto frameCount = static_cast<int64_t>(frames.count);
  const int64_t steps = (frameCount + 1) / 2;
  AudioRows rows{divideUp(steps, 2), kFramesInRow * frames.width};
  rows.values.resize(rows.count * rows.width);
  float *to = rows.values.data();
  for (int64_t row = 0; 2 * row < steps; ++row)
    for (int64_t step = 2 * row - 1; step <= 2 * row + 1; ++step)
      for (int64_t frame = 2 * step - 1; frame <= 2 * step + 1; ++frame, to += frames.width)
        if (step < steps && frame >= 0 && frame < frameCount)
          std::copy_n(&frames.values[frame * frames.width], frames.width, to);
  return rows;
}

int rowWidth(const AudioSettings &settings) {
  return settings.mels ? kFramesInRow * settings.mels : settings.hop;
}

AudioRows audioRows(const Audio &audio, const AudioSettings &settings, std::string_view name) {
  AudioRows frames = audioFrames(audio, settings, name);
  if (settings.mels)
    return unfoldFrames(frames);
  return frames;
}

} // namespace rlx
