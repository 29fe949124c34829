#pragma once

#include "compiler/import/QuantizedBlock.h"
#include "compiler/weights/Layout.h"

#include <span>

namespace rlxc {

/// Below this, the squares that quantizing takes cannot overflow.
inline constexpr float kGreatestWeight = 1e15;

/// Whether all numbers are within ±kGreatestWeight.
bool areModerate(std::span<const float> numbers);

// Both take a panel's 64 outputs one after the other, each padded with zeros to whole units.

/// Writes a panel in a float or a rotated encoding, and leaves in `columns` the values stored.
void packPanel(hir::Encoding encoding, std::span<float> columns, std::byte *panel);

/// Writes a panel from blocks that are already in its encoding, one for each unit.
void packPanel(hir::Encoding encoding, std::span<const QuantizedBlock> columns, std::byte *panel);

} // namespace rlxc
