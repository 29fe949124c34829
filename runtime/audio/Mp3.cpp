// This calls libsndfile's MP3 decoder directly. Through libsndfile it prints its warnings, and a
// file that states no length ends at a guess made from its first frame.

#include "runtime/audio/AudioFile.h"

#include <mpg123.h>

#include <memory>

namespace rlx {

bool startsWithMp3Frame(std::string_view bytes) {
  // Eleven set bits, two of version, then two of layer: 01 for III and 10 for II.
  return bytes.size() >= 2 && bytes[0] == '\xff' &&
         ((bytes[1] & 0xe6) == 0xe2 || (bytes[1] & 0xe6) == 0xe4);
}

void decodeMp3(std::string_view bytes, AudioSink &sink) {
  const std::unique_ptr<mpg123_handle, decltype(&mpg123_delete)> owner(mpg123_new(nullptr, nullptr),
                                                                       mpg123_delete);
  mpg123_handle *decoder = owner.get();
  const auto check = [&](int status) {
    if (status != MPG123_OK)
      sink.failDamaged(mpg123_plain_strerror(mpg123_errcode(decoder)));
  };
  check(mpg123_param(decoder, MPG123_FLAGS,
                     MPG123_QUIET | MPG123_FORCE_FLOAT | MPG123_GAPLESS | MPG123_SKIP_ID3V2, 0));
  check(mpg123_param(decoder, MPG123_RESYNC_LIMIT, -1, 0));
  check(mpg123_open_feed(decoder));
  check(mpg123_feed(decoder, reinterpret_cast<const unsigned char *>(bytes.data()), bytes.size()));

  int channels = 0;
  size_t end = 0; // Of the last frame.
  while (true) {
    unsigned char *samples = nullptr;
    size_t size = 0;
    const int status = mpg123_decode_frame(decoder, nullptr, &samples, &size);
    if (status == MPG123_NEED_MORE || status == MPG123_DONE)
      break;
    if (status == MPG123_NEW_FORMAT) {
      long rate = 0;
      check(mpg123_getformat(decoder, &rate, &channels, nullptr));
      sink.setRate(rate);
      if (end == 0) // Without a stated length this is 0, as the decoder has no file size to go by.
        sink.expect(mpg123_length(decoder));
      continue;
    }
    check(status);
    mpg123_frameinfo frame{};
    check(mpg123_info(decoder, &frame));
    const size_t start = mpg123_framepos(decoder);
    if (end != 0 && start > end && !startsWithTag(bytes.substr(end)))
      sink.failDamaged("an MP3 frame is broken");
    end = std::min(start + frame.framesize, bytes.size());
    sink.append({reinterpret_cast<const float *>(samples), size / sizeof(float)}, channels);
  }
  if (startsWithMp3Frame(bytes.substr(end)))
    sink.failCutOff();
}

} // namespace rlx
