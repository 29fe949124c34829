// The parts of Audio::decode.

#pragma once

#include "rlx/Audio.h"

#include <cstdint>

namespace rlx {

/// Fails unless `rate` is one that sound is recorded at.
void checkRate(int64_t rate, std::string_view name);

/// Gathers what a decoder gives into one channel, and says what is wrong with the file.
class AudioSink {
public:
  explicit AudioSink(std::string_view name) : name_(name) {}

  /// May be called again, for a later part of the file.
  void setRate(int64_t rate);
  /// The length that the file states for the part that follows.
  void expect(int64_t length);
  void append(std::span<const float> interleaved, int channels);
  Audio finish();

  [[noreturn]] void failDamaged(std::string_view reason) const;
  [[noreturn]] void failCutOff() const;

private:
  std::string_view name_;
  Audio audio_;
  int64_t expected_ = 0;
};

/// Whether `bytes` start with a tag of the kinds that programs add to any audio file.
bool startsWithTag(std::string_view bytes);
bool startsWithMp3Frame(std::string_view bytes);

void decodeMp3(std::string_view bytes, AudioSink &sink);
void decodeWav(std::string_view bytes, AudioSink &sink);
void decodeOgg(std::string_view bytes, AudioSink &sink);
void decodeWithSndfile(std::string_view bytes, AudioSink &sink);

} // namespace rlx
