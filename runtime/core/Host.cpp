#include "runtime/core/Host.h"

#include <sched.h>
#include <sys/auxv.h>

#include <algorithm>
#include <array>
#include <climits>
#include <fstream>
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

int cgroupLimit(const fs::path &root) {
  int limit = INT_MAX;
  std::ifstream groups(root / "proc/self/cgroup");
  std::string id;
  std::string controllers;
  std::string path;
  while (std::getline(groups, id, ':') && std::getline(groups, controllers, ':') &&
         std::getline(groups, path)) {
    // A container may see its own group as the root, so each level is tried.
    fs::path group = root / "sys/fs/cgroup" / controllers;
    limit = std::min(limit, quotaOf(group));
    for (const fs::path &level : fs::path(path).relative_path())
      limit = std::min(limit, quotaOf(group /= level));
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
  return std::clamp(CPU_COUNT_S(sizeof allowed, allowed.data()), 1, cgroupLimit(root));
}

} // namespace rlx
