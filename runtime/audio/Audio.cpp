#include "runtime/audio/AudioFile.h"
#include "runtime/support/Fail.h"
#include "runtime/support/File.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace rlx {
namespace {

constexpr int64_t kMaxSeconds = 600;
constexpr int kMinRate = 1000;
constexpr int kMaxRate = 768000;

/// Skips ID3v2 tags, and the zeros that some taggers leave after them.
std::string_view skipLeadingTags(std::string_view bytes, const AudioSink &sink) {
  while (bytes.starts_with("ID3") && bytes.size() >= 10) {
    size_t size = 0;
    for (const char digit : bytes.substr(6, 4))
      size = size << 7 | (digit & 0x7f);
    const bool hasFooter = bytes[5] & 0x10;
    size += hasFooter ? 20 : 10;
    if (size > bytes.size())
      sink.failCutOff();
    bytes.remove_prefix(std::min(bytes.size(), bytes.find_first_not_of('\0', size)));
  }
  return bytes;
}

bool hasAt(std::string_view bytes, size_t at, std::string_view mark) {
  return at <= bytes.size() && bytes.substr(at).starts_with(mark);
}

[[noreturn]] void failOtherFormat(std::string_view bytes, std::string_view name) {
  struct Format {
    size_t at;
    std::string_view mark, name;
  };
  constexpr Format kFormats[] = {{4, "ftyp", "M4A or MP4 (AAC)"},
                                 {0, "\xff\xf1", "AAC"},
                                 {0, "\xff\xf9", "AAC"},
                                 {0, "\x1a\x45\xdf\xa3", "WebM or Matroska"},
                                 {0, "\x30\x26\xb2\x75", "WMA"},
                                 {8, "AIF", "AIFF"},
                                 {0, "caff", "CAF"},
                                 {0, "#!AMR", "AMR"}};
  const auto *found = std::ranges::find_if(
      kFormats, [&](const Format &format) { return hasAt(bytes, format.at, format.mark); });
  fail("{} is {}, but audio must be WAV, FLAC, Ogg or MP3. Convert it, as with "
       "`ffmpeg -i FILE sound.wav`.",
       name, found == std::end(kFormats) ? "in an unknown format" : found->name);
}

} // namespace

void checkRate(int64_t rate, std::string_view name) {
  if (rate < kMinRate || rate > kMaxRate)
    fail("{} has {} samples a second, but the rate must be from {} to {}", name, rate, kMinRate,
         kMaxRate);
}

bool startsWithTag(std::string_view bytes) {
  return bytes.starts_with("ID3") || bytes.starts_with("TAG") || bytes.starts_with("APETAGEX") ||
         bytes.starts_with("LYRICSBEGIN");
}

void AudioSink::setRate(int64_t rate) {
  checkRate(rate, name_);
  if (audio_.rate != 0 && audio_.rate != rate)
    failDamaged(fmt::format("its rate changes from {} to {}", audio_.rate, rate));
  audio_.rate = rate;
}

void AudioSink::expect(int64_t length) {
  if (length > kMaxSeconds * audio_.rate)
    fail("{} lasts {:.1f} s, but the limit for an audio file is {} s. Split it into shorter parts.",
         name_, static_cast<double>(length) / audio_.rate, kMaxSeconds);
  expected_ = std::ssize(audio_.samples) + length;
}

void AudioSink::append(std::span<const float> interleaved, int channels) {
  for (auto at = interleaved.begin(); at != interleaved.end(); at += channels) {
    const double sum = std::accumulate(at, at + channels, 0.0);
    if (!std::isfinite(sum))
      failDamaged(fmt::format("sample {} is not a finite number", audio_.samples.size()));
    audio_.samples.push_back(sum / channels);
  }
  if (std::ssize(audio_.samples) > kMaxSeconds * audio_.rate)
    fail("{} lasts over {} s, the limit for an audio file. Split it into shorter parts.", name_,
         kMaxSeconds);
}

Audio AudioSink::finish() {
  if (std::ssize(audio_.samples) < expected_)
    fail("{} is cut off or damaged: it holds {} of its {} samples. Copy or export it again.", name_,
         audio_.samples.size(), expected_);
  if (audio_.samples.empty())
    fail("{} holds no sound", name_);
  return std::move(audio_);
}

void AudioSink::failDamaged(std::string_view reason) const {
  if (reason.ends_with('.'))
    reason.remove_suffix(1);
  fail("{} cannot be read as audio: {}. Export it again, as with `ffmpeg -i FILE sound.wav`.",
       name_, reason);
}

void AudioSink::failCutOff() const { fail("{} is cut off. Copy or export it again.", name_); }

Audio Audio::decode(std::span<const std::byte> bytes, std::string_view name) {
  AudioSink sink(name);
  const std::string_view file =
      skipLeadingTags({reinterpret_cast<const char *>(bytes.data()), bytes.size()}, sink);
  if ((file.starts_with("RIFF") || file.starts_with("RF64")) && hasAt(file, 8, "WAVE"))
    decodeWav(file, sink);
  else if (file.starts_with("fLaC"))
    decodeWithSndfile(file, sink);
  else if (file.starts_with("OggS"))
    decodeOgg(file, sink);
  else if (startsWithMp3Frame(file))
    decodeMp3(file, sink);
  else if (!file.empty())
    failOtherFormat(file, name);
  return sink.finish();
}

Audio Audio::load(const std::filesystem::path &path) {
  const std::string bytes = readFile(path);
  return decode(std::as_bytes(std::span(bytes)), path.string());
}

} // namespace rlx
