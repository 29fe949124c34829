#pragma once

#include <filesystem>
#include <map>
#include <string>

namespace rlxc {

/// Named blobs that a plan carries beside its code and weights.
using Assets = std::map<std::string, std::string, std::less<>>;

/// The tokenizer, chat template, stop tokens and sampling defaults of the checkpoint at `model`,
/// in the form that the runtime reads. It needs no weights. What the checkpoint lacks is left out.
Assets readTextAssets(const std::filesystem::path &model);

} // namespace rlxc
