#include "runtime/core/Host.h"

#include <sched.h>
#include <sys/auxv.h>

#include <algorithm>
#include <array>
#include <climits>
#include <fstream>
#include <optional>
#include <string>

namespace fs = std::filesystem;

namespace rlx {
namespace {

/// The whole processors that one cgroup's quota is worth.
int quotaOf(const fs::path &group) {
  // Version 2 has "QUOTA PERIOD" or "max PERIOD". Version 1 has two files, and -1 for no quota.
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  // Rounding up would get all threads throttled together, part of the way through each period.
  return quota > 0 && period > 0 ? std::clamp<int64_t>(quota / period, 1, INT_MAX) : INT_MAX;
}

/// The number after `key`, in a file whose lines start with a key and a number.
std::optional<int64_t> entryOf(const fs::path &path, std::string_view key) {
  std::ifstream file(path);
  std::string name;
  for (int64_t value = 0; file >> name >> value; file.ignore(INT_MAX, '\n'))
    if (name == key)
      return value;
  return std::nullopt;
}

/// The bytes that one cgroup has left.
int64_t memoryOf(const fs::path &group) {
  // The last name of each list is that of version 1. Version 2 has "max" for no limit.
  int64_t limit = INT64_MAX;
  for (const char *name : {"memory.max", "memory.high", "memory.limit_in_bytes"})
    if (int64_t value = 0; std::ifstream(group / name) >> value)
      limit = std::min(limit, value);
  int64_t used = 0;
  for (const char *name : {"memory.current", "memory.usage_in_bytes"})
    std::ifstream(group / name) >> used;
  // Version 1 counts the groups below only in its totals.
  const fs::path statistics = group / "memory.stat";
  for (const std::string cache : {"active_file", "inactive_file"})
    used -= entryOf(statistics, "total_" + cache).value_or(entryOf(statistics, cache).value_or(0));
  return limit - std::clamp<int64_t>(used, 0, limit);
}

/// The least that any cgroup of this process, or any above it, allows.
template <class Number>
Number cgroupLimit(const fs::path &root, Number (*limitOf)(const fs::path &)) {
  Number limit = std::numeric_limits<Number>::max();
  std::ifstream groups(root / "proc/self/cgroup");
  std::string id;
  std::string controllers;
  std::string path;
  while (std::getline(groups, id, ':') && std::getline(groups, controllers, ':') &&
         std::getline(groups, path)) {
    // A container may see its own group as the root, so each level is tried.
    fs::path group = root / "sys/fs/cgroup" / controllers;
    limit = std::min(limit, limitOf(group));
    for (const fs::path &level : fs::path(path).relative_path())
      limit = std::min(limit, limitOf(group /= level));
  }
  return limit;
}

} // namespace

bool hostHasFeature(std::string_view feature) {
#if defined(__x86_64__)
#define RLX_HAS(name) (feature == (name) && __builtin_cpu_supports(name))
  return feature == "x86-64" || RLX_HAS("sse4.2") || RLX_HAS("popcnt") || RLX_HAS("avx2") ||
         RLX_HAS("fma") || RLX_HAS("f16c") || RLX_HAS("bmi") || RLX_HAS("bmi2") ||
         RLX_HAS("avxvnni") || RLX_HAS("avx512f") || RLX_HAS("avx512bw") || RLX_HAS("avx512dq") ||
         RLX_HAS("avx512vl") || RLX_HAS("avx512vnni") || RLX_HAS("avx512bf16");
#undef RLX_HAS
#elif defined(__aarch64__)
  return feature == "aarch64" || (feature == "neon" && (getauxval(AT_HWCAP) & HWCAP_ASIMD)) ||
         (feature == "dotprod" && (getauxval(AT_HWCAP) & HWCAP_ASIMDDP));
#else
#error "The runtime supports x86-64 and AArch64."
#endif
}

int usableProcessors(const fs::path &root) {
  std::array<cpu_set_t, 8> allowed{}; // The kernel supports up to 8,192 processors.
  sched_getaffinity(0, sizeof allowed, allowed.data());
  return std::clamp(CPU_COUNT_S(sizeof allowed, allowed.data()), 1, cgroupLimit(root, quotaOf));
}

uint64_t usableMemory(const fs::path &root) {
  const std::optional<int64_t> kibibytes = entryOf(root / "proc/meminfo", "MemAvailable:");
  return std::min(kibibytes ? *kibibytes * 1024 : INT64_MAX, cgroupLimit(root, memoryOf));
}

} // namespace rlx
