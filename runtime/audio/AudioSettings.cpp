#include "runtime/audio/AudioSettings.h"

#include "runtime/audio/AudioFile.h"
#include "runtime/support/Fail.h"
#include "runtime/support/Json.h"

#include <bit>

namespace rlx {
namespace {

template <class Settings, class Visit> void forEachField(Settings &settings, Visit visit) {
  visit("rate", settings.rate);
  visit("max_samples", settings.maxSamples);
  visit("hop", settings.hop);
  visit("mels", settings.mels);
  visit("window", settings.window);
  visit("fft_length", settings.fftLength);
  visit("min_frequency", settings.minFrequency);
  visit("max_frequency", settings.maxFrequency);
  visit("gain", settings.gain);
  visit("mel_floor", settings.melFloor);
  visit("means", settings.means);
  visit("deviations", settings.deviations);
}

} // namespace

void AudioSettings::validate(std::string_view name) const {
  const auto checkRange = [&](const char *what, int value, int least, int most) {
    if (value < least || value > most)
      fail("{}: {} must be from {} to {}, but is {}", name, what, least, most, value);
  };
  checkRate(rate, name);
  checkRange("the step between audio frames", hop, 16, 1 << 16);
  checkRange("the most samples of a sound", maxSamples, 1, 1 << 28);
  checkRange("the number of mel bands", mels, 0, 1024);
  if (mels == 0)
    return;
  checkRange("the length of an audio frame", window, 4, 1 << 15);
  checkRange("the length of the FFT", fftLength, window, 1 << 16);
  if (!std::has_single_bit(static_cast<unsigned>(fftLength)))
    fail("{}: the length of the FFT must be a power of two, but is {}", name, fftLength);
  if (minFrequency < 0 || minFrequency >= maxFrequency)
    fail("{}: the mel bands cannot reach from {} to {} Hz", name, minFrequency, maxFrequency);
  if (melFloor <= 0)
    fail("{}: the mel floor must be above 0, but is {}", name, melFloor);
  for (const std::vector<double> *list : {&means, &deviations})
    if (!list->empty() && std::ssize(*list) != mels)
      fail("{}: there are {} mel bands, but {} means or deviations", name, mels, list->size());
  if (std::ranges::count(deviations, 0.0))
    fail("{}: the deviation of a mel band must not be 0", name);
}

std::string AudioSettings::pack() const {
  Json json;
  forEachField(*this, [&](const char *key, const auto &field) { json[key] = field; });
  return json.dump();
}

AudioSettings AudioSettings::unpack(std::string_view bytes, std::string_view name) {
  const std::string what = fmt::format("the audio settings of {}", name);
  AudioSettings settings;
  try {
    const Json json = parseJson(bytes, what);
    forEachField(settings, [&](const char *key, auto &field) { json.at(key).get_to(field); });
  } catch (const Json::exception &error) {
    fail("{} are damaged ({}). Compile it again.", what, error.what());
  }
  settings.validate(what);
  return settings;
}

} // namespace rlx
