#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>

namespace rlx {

/// Whether this processor and its operating system can run code that needs `feature`, which is
/// an instruction set or one of LLVM's names for an extension.
bool hostHasFeature(std::string_view feature);

/// The processors that this process may really use, given its affinity and its cgroups' quotas.
/// `root` is where /proc and /sys are found.
int usableProcessors(const std::filesystem::path &root = "/");

/// The bytes that this process could still fill without swapping, given the machine's free memory
/// and its cgroups' limits. The page cache counts as free.
uint64_t usableMemory(const std::filesystem::path &root = "/");

} // namespace rlx
