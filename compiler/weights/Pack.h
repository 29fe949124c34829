#pragma once

#include "compiler/weights/Layout.h"

#include <span>

namespace rlxc {

/// Writes one panel. `columns` holds its 64 outputs' weights, one output after the other, each
/// `stride` long: the depth, padded with zeros to whole units.
void packPanel(hir::Encoding encoding, std::span<const float> columns, int64_t stride,
               std::byte *panel);

} // namespace rlxc
