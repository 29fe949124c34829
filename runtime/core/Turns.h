#pragma once

#include <atomic>
#include <cstdint>

namespace rlx {

/// A mutex that is given in the order asked for. A plain one would go back to a thread that takes
/// it for step after step, before any that waits has woken up.
class Turns {
public:
  void lock() {
    const uint32_t ticket = issued_++;
    for (uint32_t now = served_; now != ticket; now = served_)
      served_.wait(now);
  }

  void unlock() {
    ++served_;
    served_.notify_all();
  }

private:
  std::atomic<uint32_t> issued_ = 0;
  std::atomic<uint32_t> served_ = 0;
};

} // namespace rlx
