#pragma once

#include "rlx/TextCodec.h"
#include "runtime/generation/TextSettings.h"
#include "runtime/schema/Matcher.h"
#include "runtime/text/Tokenizer.h"

#include <mutex>
#include <optional>

namespace rlx {

struct TextCodec::State {
  /// Either asset may be empty. `owner` keeps their bytes alive.
  State(std::string name, std::shared_ptr<const void> owner, Bytes tokenizerAsset,
        Bytes settingsAsset);

  // These fail, and say what to do, if the checkpoint had none.
  const Tokenizer &requireTokenizer() const;
  const ChatTemplate &requireChatTemplate() const;
  const ToolFormat &requireToolFormat() const;

  /// It is built at the first call.
  const schema::TokenIndex &tokenIndex() const;

  /// Puts the BOS in front if the model wants one and it is not there yet.
  std::vector<Token> asPrompt(std::vector<Token> tokens) const;
  /// The same for text, whose markers become the placeholders of `media`.
  std::vector<Token> asPrompt(const MarkedText &text, std::span<const Medium> media) const;

  std::string name;
  std::shared_ptr<const void> owner;
  std::optional<Tokenizer> tokenizer;
  TextSettings settings;

private:
  mutable std::once_flag indexed_;
  mutable std::optional<schema::TokenIndex> tokenIndex_;
};

} // namespace rlx
