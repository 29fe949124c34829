#pragma once

#include <cstddef>

namespace rlx::test {

/// How often any thread of this program has called operator new.
size_t allocationCount();

} // namespace rlx::test
