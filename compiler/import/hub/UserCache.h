#pragma once

#include "runtime/support/File.h"

#include <filesystem>
#include <functional>
#include <initializer_list>
#include <optional>
#include <string>

namespace rlxc {

/// The value of the first of these environment variables that is set and not empty.
std::optional<std::string> environment(std::initializer_list<const char *> names);

/// The same as a path, in which a leading ~ is the user's home.
std::optional<std::filesystem::path> environmentPath(std::initializer_list<const char *> names);

/// XDG_CACHE_HOME, or ~/.cache.
std::filesystem::path userCacheFolder();

/// Creates a folder and those above it.
void createFolders(const std::filesystem::path &folder);

/// Holds an exclusive flock on `path` until the descriptor closes or the process dies. If another
/// process has it, calls `beforeWaiting` and waits.
rlx::Descriptor lockFile(const std::filesystem::path &path,
                         const std::function<void()> &beforeWaiting);

} // namespace rlxc
