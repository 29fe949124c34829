#pragma once

#include "runtime/core/Abi.h"
#include "runtime/core/Plan_generated.h"

#include <span>

namespace rlx {

/// Adds to each expert's entry of `rows` how many rows of a launch chose it. The routes must have
/// been computed.
inline void countChoices(const fb::Experts &experts, const abi::Launch &launch,
                         std::span<int32_t> rows) {
  const auto *routes = static_cast<const float *>(launch.operands[experts.routes()]);
  const size_t chosen = experts.chosen();
  for (int64_t row = 0; row < launch.rowCount; ++row)
    for (const float expert : std::span(routes + 2 * chosen * row, chosen))
      ++rows[static_cast<size_t>(expert)];
}

} // namespace rlx
