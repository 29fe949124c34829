#include "runtime/chat/jinja/Heap.h"

#include "runtime/support/Fail.h"

namespace rlx::jinja {
namespace {

constexpr size_t kMaxBytes = 512'000'000;
constexpr size_t kMaxSteps = 500'000'000;
constexpr int kMaxDepth = 1000;

thread_local Heap *current = nullptr;

} // namespace

Heap::Heap() { current = this; }
Heap::~Heap() { current = nullptr; }

void *Heap::allocate(size_t bytes) {
  if (bytes > kMaxBytes - current->bytes_)
    fail("it needs more than the limit of {} of memory", formatBytes(kMaxBytes));
  current->bytes_ += bytes;
  return current->memory_.allocate(bytes, alignof(int64_t));
}

void Heap::spend(size_t steps) {
  if (steps > kMaxSteps - current->steps_)
    fail("it takes more than the limit of {} steps", kMaxSteps);
  current->steps_ += steps;
}

Heap::Level::Level() {
  spend(1);
  if (current->depth_ == kMaxDepth)
    fail("it nests or recurses deeper than the limit of {} levels", kMaxDepth);
  ++current->depth_;
}

Heap::Level::~Level() { --current->depth_; }

} // namespace rlx::jinja
