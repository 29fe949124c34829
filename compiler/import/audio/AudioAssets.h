#pragma once

#include "compiler/import/TextAssets.h"

namespace rlxc {

/// How the checkpoint at `model` frames audio and samples video, in the form that the runtime
/// reads. There is no asset for a medium that the model does not take, and none for a GGUF file.
Assets readAudioAssets(const std::filesystem::path &model);

} // namespace rlxc
