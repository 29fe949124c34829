// The blocks that only encoders need.

#pragma once

#include "models/Blocks.h"
#include "models/towers/Towers.h"

namespace rlxc::models {

inline constexpr int64_t kChannels = 3;
inline constexpr int64_t kMaxPatch = 256;
/// Pooling costs code for each row of its square.
inline constexpr int64_t kMaxPool = 16;

/// lhs · rhsᵀ, for two constants.
Value product(Value lhs, Value rhs);

/// For each of `rows`, `count` rows of `x` side by side, the first of them `from` positions on.
Value gather(mlir::Value rows, Value x, int64_t from, int64_t count);
/// The sum of a row's `count` equal pieces.
Value sumOfPieces(Value x, int64_t count);
/// Each square of `pool` by `pool` patches as one row: side by side, or averaged.
Value joinSquares(Value x, int64_t pool);
Value averageSquares(Value x, int64_t pool);

/// Heads that split `hidden` evenly, and see all rows of their input.
AttentionSpec readHeads(const Config &config, int64_t hidden, int64_t defaultHeads);
/// RoPE's angles for a step in x, and then for one in y. `sizeKey` is blamed for a bad head size.
std::vector<float> gridFrequencies(const Config &config, double defaultBase, int64_t headSize,
                                   std::string_view sizeKey);
/// Sees each head's share of a constant as [outer, inner, rest], and swaps the first two. Done to
/// queries and keys alike it changes no score, so it can bring pairs to where `rope` has them.
Value swapInHeads(Value constant, int64_t heads, int64_t outer, int64_t inner);

} // namespace rlxc::models
