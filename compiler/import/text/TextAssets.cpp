#include "compiler/import/CheckpointFiles.h"
#include "compiler/import/text/TextDescription.h"
#include "rlx/Chat.h"
#include "runtime/support/Fail.h"
#include "runtime/text/Tokenizer.h"

namespace rlxc {
namespace {

/// The special token that the template puts after a reply. Some checkpoints list only the end of
/// text as a stop token, and a chat would then run on past its turn.
std::optional<rlx::Token> findEndOfTurn(const rlx::ChatTemplate &chatTemplate,
                                        const rlx::Tokenizer &tokenizer) {
  const rlx::Message turn[] = {{"user", "Question"}, {"assistant", "Answer#"}};
  std::string text;
  try {
    text = chatTemplate.render(rlx::chatRequest(turn, false), "a chat").text;
  } catch (const rlx::Error &) {
    return {}; // The model is still of use in raw mode, and a chat will report the error.
  }
  const size_t reply = text.rfind(turn[1].content);
  if (reply == std::string::npos)
    return {};
  text.erase(0, text.find_first_not_of(" \n", reply + turn[1].content.size()));
  const std::vector<rlx::Token> after = tokenizer.encode(text);
  return !after.empty() && tokenizer.isSpecial(after[0]) ? std::optional(after[0]) : std::nullopt;
}

} // namespace

Assets packTextAssets(TextDescription description) {
  Assets assets;
  rlx::TextSettings &settings = description.settings;
  const rlx::ChatTemplate &chatTemplate = settings.chatTemplate;
  std::optional<rlx::Token> mask;
  std::optional<rlx::Token> end;
  if (description.tokenizer) {
    markTemplateTokens(*description.tokenizer, chatTemplate.source + chatTemplate.toolSource);
    const std::string &blob = assets[rlx::kTokenizerAsset] = packTokenizer(*description.tokenizer);
    const rlx::Tokenizer tokenizer(std::as_bytes(std::span(blob)));
    const auto special = [&](const char *name) {
      const auto found = chatTemplate.specialTokens.find(name);
      return found == chatTemplate.specialTokens.end() ? std::nullopt
                                                       : tokenizer.find(found->second);
    };

    settings.promptPrefix = description.tokenizer->prefix;
    if (settings.promptPrefix.empty() && description.wantsBos && special("bos_token"))
      settings.promptPrefix = {*special("bos_token")};
    mask = special("mask_token");
    end = special("eos_token");
    for (const auto &token : {end, findEndOfTurn(chatTemplate, tokenizer)})
      if (token)
        settings.stopTokens.insert(*token);
    std::erase_if(settings.sampling.logitBias,
                  [&](const auto &ban) { return ban.first >= tokenizer.size(); });
  }
  if (description.diffusion) {
    settings.maskToken = mask.value_or(description.diffusion->mask);
    settings.stopTokens.insert(end.value_or(description.diffusion->end));
  }
  assets[rlx::kTextSettingsAsset] = settings.pack();
  return assets;
}

Assets readTextAssets(const std::filesystem::path &model) {
  const std::optional<std::filesystem::path> gguf = findGguf(model);
  return packTextAssets(gguf ? readGgufText(*gguf) : readFolderText(model));
}

} // namespace rlxc
