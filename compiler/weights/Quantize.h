#pragma once

#include "compiler/import/QuantizedBlock.h"
#include "compiler/weights/IntegerFormat.h"

namespace rlxc {

/// Quantizes one unit of a panel in a rotated format. Column c's weights start at
/// `weights[c * stride]`, and must be finite. They are replaced by what `blocks` stand for.
void quantizeUnit(const IntegerFormat &format, float *weights, int64_t stride,
                  std::span<QuantizedBlock, kPanelColumns> blocks);

} // namespace rlxc
