#include "rlx/Video.h"

#include "runtime/support/Fail.h"
#include "runtime/video/Process.h"

#include <fcntl.h>

#include <algorithm>
#include <charconv>
#include <system_error>

namespace rlx {
namespace {

using Arguments = std::vector<std::string>;

constexpr size_t kMaxFramesInFile = 10'000'000;
constexpr uint64_t kMaxPixels = 8192 * 8192;
/// From this many frames between the chosen ones, starting ffmpeg for each beats decoding them all.
constexpr size_t kSeekStep = 200;

/// ffmpeg opens its standard input anew, so it can seek and never sees the file's name.
constexpr std::string_view kInput = "file:/proc/self/fd/0";
/// Formats that hold all their data. Playlists, which name files and URLs, are not among them.
constexpr const char *kFormats = "mov,matroska,avi,mpegts,mpeg,flv,ogg,asf,gif";

/// The value of `key` in a line such as "packet|pts=3|flags=K_".
std::string_view field(std::string_view line, std::string_view key) {
  const size_t at = line.find(fmt::format("|{}=", key));
  if (at == line.npos)
    return {};
  line.remove_prefix(at + key.size() + 2);
  return line.substr(0, line.find('|'));
}

/// The number that `text` starts with. ffprobe writes "N/A" for an unknown one.
std::optional<int64_t> leadingNumber(std::string_view text) {
  int64_t number = 0;
  const auto result = std::from_chars(text.data(), text.data() + text.size(), number);
  return result.ec == std::errc() ? std::optional(number) : std::nullopt;
}

/// When the frames of a file are shown, found without decoding them.
struct Timeline {
  size_t frameCount = 0;
  /// Of the frames that have one, in order. Times are in ticks.
  std::vector<int64_t> starts;
  double end = 0;
  double secondsPerTick = 0;
  /// Whether ffmpeg can go straight to a frame's time.
  bool indexed = false;

  /// At the average rate, and in f32, as transformers has it: a prompt shows whole seconds, so the
  /// rounding decides what it says of a frame on the second.
  double secondsOf(size_t index) const {
    const double duration = starts.empty() ? 0 : (end - starts.front()) * secondsPerTick;
    return duration > 0 ? static_cast<float>(index) / static_cast<float>(frameCount / duration) : 0;
  }
};

class VideoFile {
public:
  explicit VideoFile(const std::filesystem::path &path)
      : name_(path.string()), file_(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
    if (!file_)
      failWithErrno("cannot open {}", name_);
    if (!std::filesystem::is_regular_file(file_.procPath()))
      fail("{} is not a regular file. Save the video to a file first.", name_);
  }

  Timeline scan() const;
  /// The frames `i * total / count` for each i below `count`, by decoding from the start.
  std::vector<Image> decodeThrough(size_t total, size_t count) const;
  /// The same by seeking to each, or none if a seek misses.
  std::vector<Image> seekEach(const Timeline &timeline, size_t count) const;

private:
  Process start(Arguments before, const Arguments &after) const;
  /// Adds up to `count` frames that pass `filter` to `images`, which is to hold `total` in the end.
  /// Returns why ffmpeg failed, if it did.
  std::optional<std::string> decode(const Arguments &seek, std::string_view filter, size_t count,
                                    size_t total, std::vector<Image> &images) const;
  [[noreturn]] void failUnreadable(std::string_view log) const;

  std::string name_;
  Descriptor file_;
};

Process VideoFile::start(Arguments before, const Arguments &after) const {
  before.insert(before.end(),
                {"-protocol_whitelist", "file", "-format_whitelist", kFormats, "-max_pixels",
                 std::to_string(kMaxPixels), "-i", std::string(kInput)});
  before.insert(before.end(), after.begin(), after.end());
  try {
    return Process(before, file_);
  } catch (const std::system_error &error) {
    fail("reading the video {} needs {}, which cannot be started ({}). Install ffmpeg, as with "
         "`apt install ffmpeg`, or give the frames as images.",
         name_, before[0], error.code().message());
  }
}

void VideoFile::failUnreadable(std::string_view log) const {
  if (log.find("not on whitelist") != log.npos)
    fail("{} is not an MP4, MOV, WebM, Matroska, AVI, MPEG, FLV, Ogg, WMV or GIF video. Playlists "
         "are not followed.",
         name_);
  if (log.find("max pixel count") != log.npos)
    fail("{} has frames of over {} pixels. Scale it down.", name_, kMaxPixels);
  // The first line is nearest to the cause. It starts with "[part @ address] " or the input.
  std::string_view reason = log.substr(0, log.find('\n'));
  if (reason.starts_with('[') || reason.starts_with(kInput))
    reason.remove_prefix(reason.find(reason.starts_with('[') ? "] " : ": ") + 2);
  fail("{} cannot be read as a video: {}. Copy or export it again.", name_,
       reason.empty() ? "ffmpeg stopped early" : reason.substr(0, 200));
}

Timeline VideoFile::scan() const {
  // "V" leaves out cover pictures.
  Process probe = start({"ffprobe", "-v", "warning"},
                        {"-select_streams", "V:0", "-of", "compact", "-show_entries",
                         "packet=pts,dts,duration,flags:stream=time_base:format=format_name"});
  Timeline timeline;
  while (const std::optional<std::string> line = probe.readLine()) {
    if (const std::string_view tick = field(*line, "time_base"); !tick.empty())
      timeline.secondsPerTick = static_cast<double>(leadingNumber(tick).value_or(0)) /
                                leadingNumber(tick.substr(tick.find('/') + 1)).value_or(1);
    const std::string_view format = field(*line, "format_name");
    timeline.indexed |= format.starts_with("mov") || format.starts_with("matroska");
    // A trimmed file keeps the frames that its first ones depend on, marked to be discarded.
    if (!line->starts_with("packet") || field(*line, "flags").find('D') != std::string::npos)
      continue;
    if (++timeline.frameCount > kMaxFramesInFile)
      fail("{} has over {} frames. Take a shorter part of it.", name_, kMaxFramesInFile);
    const std::optional<int64_t> shown = leadingNumber(field(*line, "pts"));
    if (const auto time = shown ? shown : leadingNumber(field(*line, "dts"))) {
      const double end =
          static_cast<double>(*time) + leadingNumber(field(*line, "duration")).value_or(0);
      timeline.end = timeline.starts.empty() ? end : std::max(timeline.end, end);
      timeline.starts.push_back(*time);
    }
  }
  const bool succeeded = probe.wait();
  const std::string log = probe.log();
  if (!succeeded)
    failUnreadable(log);
  // ffprobe takes these for the end of the file.
  for (const char *sign : {"partial file", "ended prematurely", "Packet corrupt"})
    if (log.find(sign) != log.npos)
      fail("{} is cut off or damaged. Copy or export it again.", name_);
  if (timeline.frameCount == 0)
    fail("{} holds no video frames", name_);
  std::ranges::sort(timeline.starts);
  timeline.indexed &= timeline.starts.size() == timeline.frameCount;
  return timeline;
}

std::optional<std::string> VideoFile::decode(const Arguments &seek, std::string_view filter,
                                             size_t count, size_t total,
                                             std::vector<Image> &images) const {
  // Setting the filters up again, where the frames' size changes, would restart their count.
  Arguments before = {"ffmpeg", "-v", "error", "-nostdin", "-xerror", "-reinit_filter", "0"};
  before.insert(before.end(), seek.begin(), seek.end());
  const std::string_view squarePixels = "scale='round(iw*max(sar,1))':'round(ih/min(sar,1))'";
  Process ffmpeg =
      start(before, {"-map", "0:V:0", "-vf", fmt::format("{},{}", filter, squarePixels),
                     "-fps_mode", "passthrough", "-frames:v", std::to_string(count), "-pix_fmt",
                     "rgb24", "-c:v", "ppm", "-f", "image2pipe", "pipe:1"});
  // A PPM picture is the lines "P6", "WIDTH HEIGHT" and "255", then the pixels.
  while (ffmpeg.readLine()) {
    const std::string size = ffmpeg.readLine().value_or("");
    ffmpeg.readLine();
    Image image;
    image.width = leadingNumber(size).value_or(0);
    image.height = leadingNumber(size.substr(size.find(' ') + 1)).value_or(0);
    const uint64_t bytes = uint64_t{3} * image.width * image.height;
    if (bytes > Video::kMaxBytes / total)
      fail("{} frames of {} take {}, but the limit is {}. Scale it down.", total, name_,
           formatBytes(bytes * total), formatBytes(Video::kMaxBytes));
    image.rgb.resize(bytes);
    if (bytes > 0 && ffmpeg.read(image.rgb))
      images.push_back(std::move(image));
  }
  return ffmpeg.wait() ? std::nullopt : std::optional(ffmpeg.log());
}

std::vector<Image> VideoFile::decodeThrough(size_t total, size_t count) const {
  const std::string filter =
      fmt::format("select='eq(n,floor(ceil(n*{0}/{1})*{1}/{0}))'", count, total);
  std::vector<Image> images;
  if (const std::optional<std::string> log = decode({}, filter, count, count, images))
    failUnreadable(*log);
  if (images.size() != count)
    failUnreadable(fmt::format("not all of its {} frames can be decoded", total));
  return images;
}

std::vector<Image> VideoFile::seekEach(const Timeline &timeline, size_t count) const {
  std::vector<Image> images;
  for (size_t index = 0; index < count; ++index) {
    const int64_t time = timeline.starts[index * timeline.frameCount / count];
    const Arguments seek = {"-copyts",
                            "-noaccurate_seek",
                            "-seek_timestamp",
                            "1",
                            "-ss",
                            fmt::format("{:.6f}", time * timeline.secondsPerTick)};
    const std::string filter =
        fmt::format("trim=start_pts={}:end_pts={}", time, std::min(time, INT64_MAX - 1) + 1);
    if (decode(seek, filter, 1, count, images) || images.size() != index + 1)
      return {};
  }
  return images;
}

} // namespace

Video Video::load(const std::filesystem::path &path, int frameCount) {
  if (frameCount < 1 || frameCount > kMaxFrames)
    fail("cannot take {} frames of {}: the number must be from 1 to {}", frameCount, path.string(),
         kMaxFrames);
  const VideoFile file(path);
  const Timeline timeline = file.scan();
  const size_t count = std::min<size_t>(frameCount, timeline.frameCount);

  std::vector<Image> images;
  if (timeline.indexed && timeline.frameCount >= count * kSeekStep)
    images = file.seekEach(timeline, count);
  if (images.empty())
    images = file.decodeThrough(timeline.frameCount, count);

  Video video;
  for (size_t index = 0; index < count; ++index)
    video.frames.push_back(
        {std::move(images[index]), timeline.secondsOf(index * timeline.frameCount / count)});
  return video;
}

} // namespace rlx
