#pragma once

#include "models/Decoder.h"

namespace rlxc::models {

/// Builds a model from the root of its checkpoint.
using Family = Output (*)(const Scope &root, const Config &config);

Output gemma1(const Scope &root, const Config &config);
Output gemma2(const Scope &root, const Config &config);
Output gemma3Text(const Scope &root, const Config &config);
/// The text part of a Gemma 3 that also reads images.
Output gemma3(const Scope &root, const Config &config);
Output llama(const Scope &root, const Config &config);

} // namespace rlxc::models
