#include "compiler/import/settings/Settings.h"
#include "compiler/import/text/TextDescription.h"
#include "compiler/import/tokenizer/TokenizerJson.h"
#include "runtime/support/Fail.h"
#include "runtime/support/File.h"
#include "runtime/text/Utf8.h"

#include <cmath>

namespace fs = std::filesystem;

namespace rlxc {
namespace {

using rlx::Json;

/// One id or a list. A negative id stands for none.
std::set<rlx::Token> readTokens(const Settings &settings, const char *key) {
  std::set<rlx::Token> ids;
  for (const Json &id : settings[key]) {
    if (!id.is_number_integer() || id.get<double>() > INT32_MAX)
      settings.failExpected(key, "a token id or a list of them");
    if (id.get<int64_t>() >= 0)
      ids.insert(id.get<rlx::Token>());
  }
  return ids;
}

/// The defaults are those of transformers' config classes, and the layouts those of its processors.
rlx::MediaMarkers readMediaMarkers(const Settings &config) {
  using enum rlx::MediaKind;
  const auto id = [&](const std::string &role, int fallback) {
    const auto read = [&](const char *suffix, int otherwise) {
      return config.integer((role + suffix).c_str(), 0, INT32_MAX, otherwise);
    };
    return read("_token_id", read("_token_index", fallback));
  };
  const Json &type = config["model_type"];
  if (type == "gemma3") {
    const rlx::Token begin = id("boi", 255'999);
    return {{Image, {begin, begin, id("image", 262'144), id("eoi", 256'000), "\n\n"}}};
  }
  if (type != "gemma4" && type != "gemma4_unified")
    return {};
  const auto between = [](rlx::Token begin, rlx::Token placeholder, rlx::Token end) {
    return rlx::Markers{placeholder, begin, placeholder, end};
  };
  return {{Image, between(id("boi", 255'999), id("image", 258'880), id("eoi", 258'882))},
          {Audio, between(id("boa", 256'000), id("audio", 258'881), id("eoa", 258'883))},
          {Video, between(id("boi", 255'999), id("video", 258'884), id("eoi", 258'882))}};
}

std::string readTemplateFile(const fs::path &path) {
  std::string source = isPresent(path) ? rlx::readFile(path, 10'000'000) : "";
  if (const size_t at = rlx::findInvalidUtf8(source); at != std::string::npos)
    rlx::fail("{} is not valid UTF-8 at byte {}. Save it as UTF-8.", path.string(), at);
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  return source.starts_with(kByteOrderMark) ? source.substr(kByteOrderMark.size()) : source;
}

/// "chat_template" is a template, an object of named ones, or a list of {"name", "template"}.
void readTemplates(const Settings &settings, rlx::ChatTemplate &out) {
  const Json &value = settings["chat_template"];
  if (value.is_null() || !out.source.empty())
    return;
  const auto add = [&](const Json &name, const Json &source) {
    if (!source.is_string())
      settings.failExpected("chat_template", "a template or a list of named templates");
    if (name == "default" || name == "tool_use")
      source.get_to(name == "default" ? out.source : out.toolSource);
  };
  if (!value.is_structured())
    return add("default", value);
  for (const auto &[key, entry] : value.items())
    if (entry.is_object())
      add(entry.value("name", Json()), entry.value("template", Json()));
    else
      add(key, entry);
}

/// Adds those that are not yet known. A token is a string, or an object with its "content".
void readSpecialTokens(const Json &object, std::map<std::string, std::string> &tokens) {
  for (const auto &[key, value] : object.items()) {
    const Json &content = value.contains("content") ? value["content"] : value;
    if (key.ends_with("_token") && content.is_string())
      tokens.emplace(key, content.get<std::string>());
    else if (key.ends_with("_special_tokens") && value.is_object())
      readSpecialTokens(value, tokens);
  }
}

/// Greedy decoding keeps the other stages, for a user who then asks for a temperature.
rlx::SamplingOptions readSampling(const Settings &settings) {
  rlx::SamplingOptions options;
  options.temperature = settings.flag("do_sample") ? settings.number("temperature", 1) : 0;
  options.topK = std::max(0, static_cast<int>(settings.number("top_k", 50)));
  options.topP = settings.number("top_p", 1);
  options.minP = settings.number("min_p", 0);
  options.repetitionPenalty = settings.number("repetition_penalty", 1);
  for (const rlx::Token token : readTokens(settings, "suppress_tokens"))
    options.logitBias[token] = -INFINITY;
  try {
    options.validate();
  } catch (const rlx::Error &error) {
    rlx::fail("{}: {}", settings.file(), error.what());
  }
  return options;
}

} // namespace

TextDescription readFolderText(const fs::path &folder) {
  const Settings config = Settings::read(folder / "config.json");
  const Settings textConfig = config.section("text_config");
  const Settings generation = Settings::read(folder / "generation_config.json");
  const Settings tokenizer = Settings::read(folder / "tokenizer_config.json");

  TextDescription description;
  if (isPresent(folder / "tokenizer.json"))
    description.tokenizer = readTokenizerJson(folder / "tokenizer.json");
  description.wantsBos = tokenizer.flag("add_bos_token");

  rlx::TextSettings &settings = description.settings;
  for (const Settings *source : {&generation, &config, &textConfig})
    settings.stopTokens.merge(readTokens(*source, "eos_token_id"));
  settings.media = readMediaMarkers(config);
  // LLaDA2 generates by code of its own, which holds these ids and reads no sampling defaults.
  if (config["model_type"] == "llada2_moe")
    description.diffusion = {.mask = 156895, .end = 156892};
  else // Older checkpoints keep the defaults in config.json.
    settings.sampling = readSampling(generation.json().empty() ? config : generation);

  rlx::ChatTemplate &chatTemplate = settings.chatTemplate;
  chatTemplate.source = readTemplateFile(folder / "chat_template.jinja");
  chatTemplate.toolSource = readTemplateFile(folder / "additional_chat_templates/tool_use.jinja");
  readTemplates(Settings::read(folder / "chat_template.json"), chatTemplate);
  readTemplates(tokenizer, chatTemplate);

  // As in transformers, the older file wins unless tokenizer_config.json is of the newer kind.
  const Settings older = Settings::read(folder / "special_tokens_map.json");
  if (!tokenizer.has("added_tokens_decoder"))
    readSpecialTokens(older.json(), chatTemplate.specialTokens);
  readSpecialTokens(tokenizer.json(), chatTemplate.specialTokens);
  return description;
}

} // namespace rlxc
