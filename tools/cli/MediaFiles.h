#pragma once

#include "tools/cli/Commands.h"

namespace rlxc::cli {

/// A flag that names a medium's file.
struct MediaFlag {
  const char *name;
  rlx::MediaKind kind;
  bool isFrame;
  const char *help;
};

inline constexpr MediaFlag kMediaFlags[] = {
    {"--image", rlx::MediaKind::Image, false, "JPEG, PNG or WebP files"},
    {"--audio", rlx::MediaKind::Audio, false, "WAV, FLAC, Ogg or MP3 files"},
    {"--video-frame", rlx::MediaKind::Video, true, "Pictures that together are one video"},
    {"--video", rlx::MediaKind::Video, false, "Video files, which take ffmpeg to read"}};

/// Repeats a media flag before each further file that follows it, as after `--image *.jpg`. A word
/// that names no file, or names a model, is left to be a prompt or the model.
std::vector<std::string> repeatMediaFlags(std::span<char *const> words);

/// Fails for a file that is not there, which should not have to wait for a compile or for others.
void checkFilesExist(const MediaFlags &flags);

rlx::Medium prepareFile(const rlx::Model &model, rlx::MediaKind kind, const std::string &path,
                        const MediaFlags &flags);

/// In their order. Frames that follow each other are one video.
std::vector<rlx::Medium> prepareMedia(const rlx::Model &model, const MediaFlags &flags);

/// The file that a user typed, or that a terminal wrote for a dropped one: it may be quoted, have
/// backslashes before its spaces, or start with ~/.
std::string typedPath(std::string_view text);

} // namespace rlxc::cli
