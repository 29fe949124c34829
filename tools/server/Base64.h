#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace rlxc::server {

std::string encodeBase64(std::string_view bytes);

/// Takes both alphabets of RFC 4648, with or without padding and line breaks.
std::optional<std::string> decodeBase64(std::string_view text);

} // namespace rlxc::server
