#pragma once

#include "models/Config.h"
#include "models/Models.h"

namespace rlxc::models {

/// Positions are 32-bit.
inline constexpr int64_t kMaxPositions = INT32_MAX;
inline constexpr int64_t kMaxLayers = 1024;
inline constexpr int64_t kMaxWidth = 1 << 24;
inline constexpr int64_t kMaxHeads = 4096;
inline constexpr int64_t kMaxHeadSize = 4096;
inline constexpr int64_t kMaxExperts = 4096;

hir::Activation readActivation(const Config &config, std::string_view key,
                               hir::Activation fallback);

// Each builds a model from the root of its checkpoint and of its config.

Output gemma1(const Scope &root, const Config &config);
Output gemma2(const Scope &root, const Config &config);
Output gemma3Text(const Scope &root, const Config &config);
/// The text part of a Gemma 3 that also reads images.
Output gemma3(const Scope &root, const Config &config);
/// Also the unified kind.
Output gemma4Text(const Scope &root, const Config &config);
/// The text part of a Gemma 4 that also reads media.
Output gemma4(const Scope &root, const Config &config);
Output llada2(const Scope &root, const Config &config);
Output llama(const Scope &root, const Config &config);

} // namespace rlxc::models
