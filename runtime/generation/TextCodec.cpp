#include "runtime/core/PlanFile.h"
#include "runtime/generation/CodecState.h"
#include "runtime/generation/Constraint.h"
#include "runtime/support/Fail.h"
#include "runtime/text/TextStream.h"

#include <algorithm>

namespace rlx {

TextCodec::State::State(std::string name, std::shared_ptr<const void> owner, Bytes tokenizerAsset,
                        Bytes settingsAsset)
    : name(std::move(name)), owner(std::move(owner)),
      settings(TextSettings::unpack(
          {reinterpret_cast<const char *>(settingsAsset.data()), settingsAsset.size()},
          this->name)) {
  if (!tokenizerAsset.empty())
    tokenizer.emplace(tokenizerAsset);
}

const Tokenizer &TextCodec::State::requireTokenizer() const {
  if (!tokenizer)
    fail("{} has no tokenizer, so it works on token ids only. For text, use a checkpoint that has "
         "a tokenizer.json.",
         name);
  return *tokenizer;
}

const ChatTemplate &TextCodec::State::requireChatTemplate() const {
  if (settings.chatTemplate.source.empty())
    fail("{} has no chat template, as is usual for a base model. Continue text in raw mode (--raw, "
         "or rlx::Session), or use an instruction-tuned checkpoint.",
         name);
  return settings.chatTemplate;
}

const ToolFormat &TextCodec::State::requireToolFormat() const {
  if (!settings.tools)
    fail("{} cannot use tools: its chat template ignores them, or writes calls in a format that is "
         "not known. Leave the tools out, or take a model that was trained for them.",
         name);
  return *settings.tools;
}

const schema::TokenIndex &TextCodec::State::tokenIndex() const {
  std::call_once(indexed_, [&] { tokenIndex_ = indexTokens(requireTokenizer(), settings); });
  return *tokenIndex_;
}

std::vector<Token> TextCodec::State::asPrompt(std::vector<Token> tokens) const {
  const std::vector<Token> &prefix = settings.promptPrefix;
  if (std::ranges::mismatch(prefix, tokens).in1 != prefix.end())
    tokens.insert(tokens.begin(), prefix.begin(), prefix.end());
  return tokens;
}

std::vector<Token> TextCodec::State::asPrompt(const MarkedText &text,
                                              std::span<const Medium> media) const {
  const Tokenizer &required = requireTokenizer();
  return asPrompt(required.encode(expandMarkers(text, media, settings.media, required, name)));
}

TextCodec TextCodec::read(const std::filesystem::path &plan) {
  const auto file = std::make_shared<const PlanFile>(plan);
  const auto asset = [&](std::string_view name) {
    for (const fb::Asset *stored : *file->description().assets())
      if (stored->name()->string_view() == name)
        return file->checked(*stored->bytes(), name);
    return Bytes();
  };
  return TextCodec(std::make_shared<const State>(plan.string(), file, asset(kTokenizerAsset),
                                                 asset(kTextSettingsAsset)));
}

TextCodec::TextCodec(Assets assets, std::string name) {
  const auto owner = std::make_shared<Assets>(std::move(assets));
  const auto asset = [&](const char *key) { return std::as_bytes(std::span((*owner)[key])); };
  state_ = std::make_shared<const State>(std::move(name), owner, asset(kTokenizerAsset),
                                         asset(kTextSettingsAsset));
}

std::vector<Token> TextCodec::encode(std::string_view text) const {
  return state_->requireTokenizer().encode(text, AddSpecial::Yes);
}

std::string TextCodec::decode(std::span<const Token> tokens) const {
  return rlx::decode(state_->requireTokenizer(), tokens);
}

bool TextCodec::hasChatTemplate() const { return !state_->settings.chatTemplate.source.empty(); }

bool TextCodec::hasThinkingSwitch() const {
  return state_->settings.chatTemplate.source.find("enable_thinking") != std::string::npos;
}

std::string TextCodec::renderChat(std::string_view request, std::string_view name) const {
  return state_->requireChatTemplate().render(request, name).text;
}

std::vector<Token> TextCodec::encodeChat(std::string_view request, std::string_view name) const {
  const Tokenizer &tokenizer = state_->requireTokenizer();
  return state_->asPrompt(tokenizer.encode(state_->requireChatTemplate().render(request, name)));
}

} // namespace rlx
