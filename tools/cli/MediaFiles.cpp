#include "tools/cli/MediaFiles.h"

#include "runtime/support/Fail.h"
#include "tools/cli/Paths.h"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <functional>

namespace rlxc::cli {

std::vector<std::string> repeatMediaFlags(std::span<char *const> words) {
  std::vector<std::string> result;
  while (!words.empty() && words[0] != std::string_view("--")) {
    const std::string flag = words[0];
    result.push_back(flag);
    words = words.subspan(1);
    if (words.empty() || std::ranges::count(kMediaFlags, flag, &MediaFlag::name) == 0)
      continue;
    result.emplace_back(words[0]);
    for (words = words.subspan(1); !words.empty() && words[0][0] != '-' && namesData(words[0]);
         words = words.subspan(1))
      result.insert(result.end(), {flag, words[0]});
  }
  result.insert(result.end(), words.begin(), words.end());
  return result;
}

void checkFilesExist(const MediaFlags &flags) {
  for (const MediaFlags::File &file : flags.files)
    if (access(file.path.c_str(), R_OK) != 0)
      rlx::failWithErrno("cannot open {}", file.path);
}

rlx::Medium prepareFile(const rlx::Model &model, rlx::MediaKind kind, const std::string &path,
                        const MediaFlags &flags) {
  const bool isImage = kind == rlx::MediaKind::Image;
  return model.prepareFile(kind, path, {.tokens = isImage ? flags.imageTokens : std::nullopt});
}

static rlx::Video readFrames(std::span<const MediaFlags::File> files, double frameRate) {
  if (files.size() > rlx::Video::kMaxFrames)
    rlx::fail("a video may have at most {} frames, not {}", rlx::Video::kMaxFrames, files.size());
  rlx::Video video;
  uint64_t bytes = 0;
  for (const MediaFlags::File &file : files) {
    video.frames.push_back({rlx::Image::load(file.path), video.frames.size() / frameRate});
    bytes += video.frames.back().image.rgb.size();
    if (bytes > rlx::Video::kMaxBytes)
      rlx::fail("the frames up to {} take more than {} decoded. Give fewer or smaller ones.",
                file.path, rlx::formatBytes(rlx::Video::kMaxBytes));
  }
  return video;
}

std::vector<rlx::Medium> prepareMedia(const rlx::Model &model, const MediaFlags &flags) {
  // What transformers takes for frames that come without times.
  const double frameRate = flags.frameRate.value_or(24);
  if (!std::isfinite(frameRate) || frameRate <= 0)
    throw UsageError(fmt::format("--frame-rate must be above 0, not {}", frameRate));

  std::vector<rlx::Medium> media;
  size_t tokens = 0;
  for (auto file = flags.files.begin(); file != flags.files.end();) {
    const auto end = file->isFrame ? std::find_if_not(file, flags.files.end(),
                                                      std::mem_fn(&MediaFlags::File::isFrame))
                                   : file + 1;
    media.push_back(file->isFrame ? model.prepare(readFrames({file, end}, frameRate))
                                  : prepareFile(model, file->kind, file->path, flags));
    // Each medium holds its pixels, so a large folder must be refused before it is all read.
    for (size_t part = 0; part < media.back().parts(); ++part)
      tokens += media.back().tokens(part);
    if (const size_t context = model.plan().info().context; tokens > context)
      rlx::fail("the media up to {} take {} tokens, but the context holds at most {}", file->path,
                tokens, context);
    file = end;
  }
  return media;
}

std::string typedPath(std::string_view text) {
  std::string path(text);
  path.erase(0, path.find_first_not_of(' '));
  path.erase(path.find_last_not_of(' ') + 1);
  if (access(path.c_str(), F_OK) == 0)
    return path;
  if (path.size() > 1 && (path[0] == '\'' || path[0] == '"') && path.back() == path[0])
    return path.substr(1, path.size() - 2);
  for (size_t at = path.find('\\'); at != std::string::npos; at = path.find('\\', at + 1))
    path.erase(at, 1);
  if (const char *home = std::getenv("HOME"); home && path.starts_with("~/"))
    path.replace(0, 1, home);
  return path;
}

} // namespace rlxc::cli
