#include "runtime/support/Fail.h"

namespace rlx {

std::string formatBytes(uint64_t bytes) {
  if (bytes < 10'000)
    return fmt::format("{} bytes", bytes);
  double size = static_cast<double>(bytes) / 1000;
  const char *unit = "kMGTPE";
  while (size >= 1000) {
    size /= 1000;
    ++unit;
  }
  return fmt::format("{:.1f} {}B", size, *unit);
}

} // namespace rlx
