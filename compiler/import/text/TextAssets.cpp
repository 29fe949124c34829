#include "compiler/import/CheckpointFiles.h"
#include "compiler/import/text/TextDescription.h"
#include "rlx/Chat.h"
#include "runtime/support/Fail.h"
#include "runtime/text/Tokenizer.h"

#include <algorithm>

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

/// Makes sure that the token is matched in a template's text, and never in a message's.
void makeControl(TokenizerSpec &spec, rlx::Token id) {
  const auto added = std::ranges::find(spec.added, id, &TokenizerSpec::AddedToken::id);
  if (added != spec.added.end())
    added->control = true;
  // Gemma 4's processor adds its video token itself, as the first checkpoints did not.
  else if (id < std::ssize(spec.vocabulary) && !spec.vocabulary[id].empty())
    spec.added.push_back({.text = spec.vocabulary[id], .id = id, .special = true});
}

/// A template that opens, shows or strips thinking spells out one of its markers.
std::optional<rlx::ThinkingMarkers> findThinking(const TokenizerSpec &spec,
                                                 std::string_view chatTemplate) {
  constexpr struct {
    std::string_view open, close, label;
  } kStyles[] = {{"<|channel>", "<channel|>", "thought\n"}, {"<think>", "</think>", ""}};
  for (const auto &style : kStyles) {
    const auto open = std::ranges::find(spec.added, style.open, &TokenizerSpec::AddedToken::text);
    const auto close = std::ranges::find(spec.added, style.close, &TokenizerSpec::AddedToken::text);
    const bool isUsed = chatTemplate.find(style.open) != std::string_view::npos ||
                        chatTemplate.find(style.close) != std::string_view::npos;
    if (isUsed && open != spec.added.end() && close != spec.added.end())
      return rlx::ThinkingMarkers{open->id, close->id, std::string(style.label)};
  }
  return {};
}

/// What the template makes of a request. Empty if it refuses it.
std::string probe(const rlx::ChatTemplate &chatTemplate, std::string_view request) {
  try {
    return chatTemplate.render(request, "a chat").text;
  } catch (const rlx::Error &) {
    return {};
  }
}

/// A template that takes tools shows the model's format when it writes an earlier call.
std::optional<rlx::ToolFormat> findToolFormat(const TokenizerSpec &spec,
                                              const rlx::ChatTemplate &chatTemplate) {
  std::string text = probe(chatTemplate, R"({"messages": [{"role": "user", "content": "Question"},
      {"role": "assistant", "content": "", "tool_calls": [{"id": "call_0001", "type": "function",
       "function": {"name": "called", "arguments": {"key": "text"}}}]}],
      "tools": [{"type": "function", "function": {"name": "offered_tool", "description": "",
                 "parameters": {"type": "object", "properties": {"key": {"type": "string"}}}}}]})");
  std::erase_if(text, [](char byte) { return byte == ' ' || byte == '\n'; });
  using Style = rlx::ToolFormat::Style;
  const std::pair<std::string_view, rlx::ToolFormat> known[] = {
      {R"(<|tool_call>call:called{key:<|"|>text<|"|>}<tool_call|>)",
       {Style::Compact, {{{"<|tool_call>"}, {"<tool_call|>"}, {R"(<|"|>)"}}}}},
      {R"(<tool_call>{"name":"called","arguments":{"key":"text"}}</tool_call>)",
       {Style::Tagged, {{{"<tool_call>"}, {"</tool_call>"}, {}}}}},
      {R"({"name":"called","parameters":{"key":"text"}})",
       {Style::Bare, {{{"<|python_tag|>"}, {}, {}}}}}};
  for (auto [call, format] : known) {
    if (text.find(call) == std::string::npos || text.find("offered_tool") == std::string::npos)
      continue;
    for (auto &[spelling, token] : format.markers)
      if (const auto added =
              std::ranges::find(spec.added, spelling, &TokenizerSpec::AddedToken::text);
          added != spec.added.end())
        token = added->id;
    return format;
  }
  return {};
}

/// Finds the markers of thinking and of calls, and keeps messages from forging those or the
/// media's.
void markControlTokens(TokenizerSpec &spec, rlx::TextSettings &settings) {
  const std::string source = settings.chatTemplate.source + settings.chatTemplate.toolSource;
  markTemplateTokens(spec, source);
  settings.thinking = findThinking(spec, source);
  if (settings.thinking)
    for (const rlx::Token token : {settings.thinking->open, settings.thinking->close})
      makeControl(spec, token);
  settings.tools = findToolFormat(spec, settings.chatTemplate);
  if (settings.tools)
    for (const auto &[spelling, token] : settings.tools->markers)
      if (token >= 0)
        makeControl(spec, token);
  for (const auto &[kind, markers] : settings.media)
    for (const rlx::Token token : {markers.marker, markers.begin, markers.placeholder, markers.end})
      makeControl(spec, token);
}

/// Whether the template writes `marker` for a message's image. A fine-tune's may know only text.
bool placesImages(const rlx::ChatTemplate &chatTemplate, std::string_view marker) {
  constexpr std::string_view kRequest = R"({"messages": [{"role": "user", "content":
      [{"type": "image"}, {"type": "text", "text": "Question"}]}]})";
  return probe(chatTemplate, kRequest).find(marker) != std::string::npos;
}

/// A template that knows only strings fails on a list of parts, drops it, or prints it as a list.
bool takesParts(const rlx::ChatTemplate &chatTemplate) {
  const std::string text = probe(chatTemplate, R"({"messages": [{"role": "user", "content":
      [{"type": "text", "text": "Question", "note": "Unread"}]}]})");
  return text.find("Question") != std::string::npos && text.find("Unread") == std::string::npos;
}

} // namespace

Assets packTextAssets(TextDescription description) {
  Assets assets;
  rlx::TextSettings &settings = description.settings;
  const rlx::ChatTemplate &chatTemplate = settings.chatTemplate;
  std::optional<rlx::Token> mask;
  std::optional<rlx::Token> end;
  if (description.tokenizer) {
    markControlTokens(*description.tokenizer, settings);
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
    // With these a model waits for the results of its calls.
    for (const char *spelling : {"<|tool_response>", "<|eom_id|>"})
      if (const auto token = tokenizer.find(spelling); token && settings.tools)
        settings.stopTokens.insert(*token);
    settings.chatTemplate.takesParts = takesParts(chatTemplate);
    if (const auto image = settings.media.find(rlx::MediaKind::Image);
        image != settings.media.end() &&
        !placesImages(chatTemplate, tokenizer.spelling(image->second.marker)))
      for (const auto &[kind, markers] : settings.media)
        settings.chatTemplate.inlineMarkers[kind] = tokenizer.spelling(markers.marker);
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
