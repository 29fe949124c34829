// libsndfile reads whatever part of a file it can without complaint, so the outer layout of WAV and
// Ogg files is checked here first.

#include "runtime/audio/AudioFile.h"

#include <ogg/ogg.h>
#include <sndfile.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <string>

namespace rlx {
namespace {

struct MemoryFile {
  std::string_view bytes;
  sf_count_t at = 0;

  static MemoryFile &of(void *self) { return *static_cast<MemoryFile *>(self); }
  static sf_count_t size(void *self) { return of(self).bytes.size(); }
  static sf_count_t tell(void *self) { return of(self).at; }
  static sf_count_t seek(sf_count_t offset, int whence, void *self) {
    const sf_count_t from = whence == SEEK_CUR ? tell(self) : whence == SEEK_END ? size(self) : 0;
    return of(self).at = from + std::clamp(offset, -from, size(self) - from);
  }
  static sf_count_t read(void *to, sf_count_t count, void *self) {
    count = of(self).bytes.copy(static_cast<char *>(to), count, tell(self));
    of(self).at += count;
    return count;
  }
};

/// A little-endian number. Bytes past the end count as zeros.
template <class Number> Number numberAt(std::string_view bytes, size_t at) {
  Number number = 0;
  bytes.copy(reinterpret_cast<char *>(&number), sizeof number, std::min(at, bytes.size()));
  return number;
}

/// Whether the bytes after a WAV file's samples are something other than more sound.
bool isWavTrailer(std::string_view rest) {
  if (rest.starts_with('\0'))
    rest.remove_prefix(1); // Pads a chunk of odd size, though not all writers do.
  if (rest.size() < 8 || rest.find_first_not_of('\0') == rest.npos || startsWithTag(rest))
    return true;
  return std::ranges::all_of(rest.substr(0, 4), [](char c) { return c >= ' ' && c <= '~'; }) &&
         numberAt<uint32_t>(rest, 4) <= rest.size() && !rest.starts_with("RIFF");
}

} // namespace

void decodeWithSndfile(std::string_view bytes, AudioSink &sink) {
  MemoryFile memory{bytes};
  SF_VIRTUAL_IO io{MemoryFile::size, MemoryFile::seek, MemoryFile::read, nullptr, MemoryFile::tell};
  SF_INFO info{};
  const std::unique_ptr<SNDFILE, decltype(&sf_close)> file(
      sf_open_virtual(&io, SFM_READ, &info, &memory), sf_close);
  if (!file)
    sink.failDamaged(sf_strerror(nullptr));
  sink.setRate(info.samplerate);
  if (info.frames != SF_COUNT_MAX)
    sink.expect(info.frames);

  constexpr sf_count_t kBlock = 4096;
  std::vector<float> block(kBlock * info.channels);
  // Asking for more than is left would make the FLAC decoder stumble over a trailing tag.
  for (sf_count_t left = info.frames, count = 1; left > 0 && count > 0; left -= count) {
    count = sf_readf_float(file.get(), block.data(), std::min(left, kBlock));
    if (sf_error(file.get()) != SF_ERR_NO_ERROR)
      sink.failDamaged(sf_strerror(file.get()));
    sink.append(std::span(block).first(count * info.channels), info.channels);
  }
}

void decodeWav(std::string_view bytes, AudioSink &sink) {
  constexpr uint16_t kMp3Coding = 0x55;
  uint16_t coding = 0;
  size_t at = 12;
  while (at + 8 <= bytes.size() && bytes.substr(at, 4) != "data") {
    if (bytes.substr(at, 4) == "fmt ")
      coding = numberAt<uint16_t>(bytes, at + 8);
    const size_t size = numberAt<uint32_t>(bytes, at + 4);
    at += 8 + size + size % 2;
  }
  if (at + 8 > bytes.size())
    sink.failCutOff();

  const std::string_view rest = bytes.substr(at + 8);
  // RF64 keeps the sizes in its first chunk.
  const size_t sizeAt = bytes.starts_with("RF64") && at >= 36 ? 28 : at + 4;
  auto size = numberAt<uint32_t>(bytes, sizeAt);
  // A program that writes to a pipe cannot go back to the size. It leaves 0, or about 2^31 or 2^32.
  std::string mended;
  if (size >= 0x7fff0000 || (size == 0 && !isWavTrailer(rest))) {
    size = rest.size();
    mended = bytes;
    std::memcpy(&mended[sizeAt], &size, sizeof size);
    bytes = mended;
  }
  if (size > rest.size())
    sink.failCutOff();
  if (!isWavTrailer(rest.substr(size)))
    sink.failDamaged("it goes on past the length in its header");

  if (coding == kMp3Coding)
    decodeMp3(rest.substr(0, size), sink);
  else
    decodeWithSndfile(bytes, sink);
}

void decodeOgg(std::string_view bytes, AudioSink &sink) {
  ogg_sync_state pages;
  ogg_sync_init(&pages);
  const std::unique_ptr<ogg_sync_state, decltype(&ogg_sync_clear)> owner(&pages, ogg_sync_clear);
  char *buffer = ogg_sync_buffer(&pages, bytes.size());
  if (!buffer)
    sink.failDamaged("it does not fit in memory");
  ogg_sync_wrote(&pages, bytes.copy(buffer, bytes.size()));

  // Joined files are a chain of streams, of which libsndfile would read only the first.
  size_t start = 0, at = 0;
  int serial = 0;
  bool afterFirstPage = false;
  while (at < bytes.size() && !startsWithTag(bytes.substr(at))) {
    ogg_page page;
    const long size = ogg_sync_pageseek(&pages, &page);
    if (size == 0)
      sink.failCutOff();
    if (size < 0)
      sink.failDamaged("an Ogg page is broken");
    const bool isFirstPage = ogg_page_bos(&page);
    if (at > 0 && isFirstPage && !afterFirstPage) {
      decodeWithSndfile(bytes.substr(start, at - start), sink);
      start = at;
    }
    if (at > start && ogg_page_serialno(&page) != serial)
      sink.failDamaged("it holds several tracks");
    serial = ogg_page_serialno(&page);
    afterFirstPage = isFirstPage;
    at += size;
  }
  decodeWithSndfile(bytes.substr(start, at - start), sink);
}

} // namespace rlx
