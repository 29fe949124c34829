#pragma once

#include "compiler/import/TextAssets.h"
#include "compiler/import/tokenizer/TokenizerSpec.h"
#include "runtime/generation/TextSettings.h"

#include <optional>

namespace rlxc {

/// What a checkpoint says about text, whatever its format.
struct TextDescription {
  std::optional<TokenizerSpec> tokenizer;
  /// Only what the files state. The rest is worked out by packTextAssets().
  rlx::TextSettings settings;
  /// Prompts start with the template's bos_token even if the tokenizer adds none.
  bool wantsBos = false;
  /// A diffusion model's tokens, for a checkpoint whose files do not name them.
  struct DiffusionTokens {
    rlx::Token mask;
    rlx::Token end;
  };
  std::optional<DiffusionTokens> diffusion;
};

/// Reads the JSON files and templates of a Hugging Face folder.
TextDescription readFolderText(const std::filesystem::path &folder);

/// Reads the same from the metadata of a GGUF file.
TextDescription readGgufText(const std::filesystem::path &file);

/// Settles the BOS, the mask and the markers of thinking, adds the EOS and the end of a chat turn
/// to the stop tokens, and packs it all.
Assets packTextAssets(TextDescription description);

} // namespace rlxc
