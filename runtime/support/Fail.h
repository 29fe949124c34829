#pragma once

#include "rlx/Error.h"

#include <fmt/core.h>

#include <cerrno>
#include <cstdint>
#include <cstring>
#include <string>

namespace rlx {

/// Throws an Error with a formatted message.
template <class... Args> [[noreturn]] void fail(fmt::format_string<Args...> text, Args &&...args) {
  throw Error(fmt::format(text, std::forward<Args>(args)...));
}

/// The same, with the system's reason for the last failed call appended.
template <class... Args>
[[noreturn]] void failWithErrno(fmt::format_string<Args...> text, Args &&...args) {
  const std::string reason = std::strerror(errno);
  throw Error(fmt::format(text, std::forward<Args>(args)...) + ": " + reason);
}

/// A size for a message, such as "1.2 GB".
std::string formatBytes(uint64_t bytes);

} // namespace rlx
