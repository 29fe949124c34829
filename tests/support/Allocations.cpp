#include "tests/support/Allocations.h"

#include <atomic>
#include <cstdlib>
#include <new>

static std::atomic<size_t> allocations;

size_t rlx::test::allocationCount() { return allocations; }

void *operator new(size_t size) {
  ++allocations;
  if (void *memory = std::malloc(size))
    return memory;
  throw std::bad_alloc();
}

void operator delete(void *memory) noexcept { std::free(memory); }

void operator delete(void *memory, size_t) noexcept { std::free(memory); }
