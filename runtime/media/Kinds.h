#pragma once

#include "rlx/Media.h"

#include <array>
#include <string_view>

namespace rlx {

inline constexpr std::array kMediaKinds = {MediaKind::Image, MediaKind::Audio, MediaKind::Video};

/// As a message's content parts spell it.
constexpr std::string_view nameOf(MediaKind kind) {
  constexpr std::string_view kNames[] = {"image", "audio", "video"};
  return kNames[static_cast<int>(kind)];
}

/// The tower that encodes it.
constexpr std::string_view towerOf(MediaKind kind) {
  return kind == MediaKind::Audio ? "audio" : "vision";
}

} // namespace rlx
