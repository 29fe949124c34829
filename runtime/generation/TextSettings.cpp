#include "runtime/generation/TextSettings.h"

#include "runtime/support/Fail.h"
#include "runtime/support/Json.h"

#include <cmath>

namespace rlx {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Markers, marker, begin, placeholder, end, padding)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ThinkingMarkers, open, close, label)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ToolFormat::Marker, text, token)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ToolFormat, style, markers)

namespace {

template <class Settings, class Visit> void forEachField(Settings &settings, Visit visit) {
  visit("chat_template", settings.chatTemplate.source);
  visit("tool_chat_template", settings.chatTemplate.toolSource);
  visit("special_tokens", settings.chatTemplate.specialTokens);
  visit("prompt_prefix", settings.promptPrefix);
  visit("stop_tokens", settings.stopTokens);
  visit("repetition_penalty", settings.sampling.repetitionPenalty);
  visit("temperature", settings.sampling.temperature);
  visit("top_k", settings.sampling.topK);
  visit("top_p", settings.sampling.topP);
  visit("min_p", settings.sampling.minP);
}

} // namespace

std::string TextSettings::pack() const {
  Json json = {{"banned_tokens", Json::array()}};
  forEachField(*this, [&](const char *key, const auto &field) { json[key] = field; });
  for (const auto &[token, bias] : sampling.logitBias)
    json["banned_tokens"].push_back(token);
  if (maskToken)
    json["mask_token"] = *maskToken;
  if (!media.empty()) {
    json["media"] = media;
    json["inline_markers"] = chatTemplate.inlineMarkers;
  }
  if (thinking)
    json["thinking"] = *thinking;
  if (tools)
    json["tools"] = *tools;
  if (chatTemplate.takesParts)
    json["takes_parts"] = true;
  return json.dump();
}

TextSettings TextSettings::unpack(std::string_view bytes, std::string_view name) {
  TextSettings settings;
  if (bytes.empty())
    return settings;
  try {
    const Json json = parseJson(bytes, fmt::format("the text settings of {}", name));
    forEachField(settings, [&](const char *key, auto &field) { json.at(key).get_to(field); });
    for (const Json &token : json.at("banned_tokens"))
      settings.sampling.logitBias[token.get<Token>()] = -INFINITY;
    if (json.contains("mask_token"))
      settings.maskToken = json["mask_token"].get<Token>();
    if (json.contains("media")) {
      json["media"].get_to(settings.media);
      json.at("inline_markers").get_to(settings.chatTemplate.inlineMarkers);
    }
    if (json.contains("thinking"))
      settings.thinking = json["thinking"].get<ThinkingMarkers>();
    if (json.contains("tools"))
      settings.tools = json["tools"].get<ToolFormat>();
    settings.chatTemplate.takesParts = json.contains("takes_parts");
  } catch (const Json::exception &error) {
    fail("the text settings of {} are damaged ({}). Compile it again.", name, error.what());
  }
  return settings;
}

} // namespace rlx
