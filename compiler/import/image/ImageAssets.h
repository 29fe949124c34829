#pragma once

#include "compiler/import/TextAssets.h"

#include <filesystem>

namespace rlxc {

/// The image settings, video settings and labels of the checkpoint at `model`, under the names in
/// runtime/image/ImageSettings.h. It needs no weights. What the checkpoint lacks is left out, and
/// a GGUF file or a model without a vision part has none of them.
Assets readImageAssets(const std::filesystem::path &model);

} // namespace rlxc
