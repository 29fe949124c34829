// For test_audio.py and test_video.py. Each result is a line of numbers, then raw bytes:
//   samples FILE          "RATE", and the samples
//   frames FILE MODEL     "COUNT WIDTH", and the frames for the checkpoint in that folder
//   rows FILE MODEL       the same for the encoder's rows
//   video FILE COUNT      for each frame "HEIGHT WIDTH SECONDS", and its pixels

#include "compiler/import/audio/AudioAssets.h"
#include "rlx/Video.h"
#include "runtime/audio/AudioRows.h"
#include "runtime/support/Fail.h"

#include <cstdio>

namespace {

template <class Value> void print(const std::string &line, const std::vector<Value> &values) {
  std::puts(line.c_str());
  std::fwrite(values.data(), sizeof(Value), values.size(), stdout);
}

void run(std::string_view command, const char *file, const char *argument) {
  if (command == "video") {
    for (const auto &[image, seconds] : rlx::Video::load(file, std::stoi(argument)).frames)
      print(fmt::format("{} {} {}", image.height, image.width, seconds), image.rgb);
    return;
  }
  const rlx::Audio audio = rlx::Audio::load(file);
  if (command == "samples")
    return print(std::to_string(audio.rate), audio.samples);
  const auto settings = rlx::AudioSettings::unpack(
      rlxc::readAudioAssets(argument).at(rlx::kAudioSettingsAsset), argument);
  const rlx::AudioRows rows =
      (command == "rows" ? rlx::audioRows : rlx::audioFrames)(audio, settings, file);
  print(fmt::format("{} {}", rows.count, rows.width), rows.values);
}

} // namespace

int main(int count, char **arguments) {
  if (count < 3)
    return 2;
  try {
    run(arguments[1], arguments[2], arguments[3]);
  } catch (const rlx::Error &error) {
    fmt::print(stderr, "error: {}\n", error.what());
    return 1;
  }
}
