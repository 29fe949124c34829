#pragma once

#include "compiler/import/TextAssets.h"

namespace rlxc {

/// How the checkpoint at `model` frames audio, in the form that the runtime reads. There is no
/// asset for a model that takes no audio, and none for a GGUF file.
Assets readAudioAssets(const std::filesystem::path &model);

} // namespace rlxc
