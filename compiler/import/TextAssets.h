#pragma once

#include "rlx/TextCodec.h"

#include <filesystem>

namespace rlxc {

using Assets = rlx::Assets;

/// The tokenizer, chat template, stop tokens and sampling defaults of the checkpoint at `model`,
/// in the form that the runtime reads. It needs no weights. What the checkpoint lacks is left out.
Assets readTextAssets(const std::filesystem::path &model);

} // namespace rlxc
