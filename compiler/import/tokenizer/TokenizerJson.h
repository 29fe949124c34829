#pragma once

#include "compiler/import/tokenizer/TokenizerSpec.h"

#include <filesystem>

namespace rlxc {

/// Reads a Hugging Face tokenizer.json. A setting that would change the ids and is not supported
/// is an error that names it. Follow with markTemplateTokens() and packTokenizer().
TokenizerSpec readTokenizerJson(const std::filesystem::path &path);

} // namespace rlxc
