#include "compiler/import/text/TextDescription.h"
#include "compiler/import/tokenizer/TokenizerJson.h"
#include "runtime/support/Fail.h"
#include "runtime/support/File.h"
#include "runtime/support/Json.h"
#include "runtime/text/Utf8.h"

#include <cmath>

namespace fs = std::filesystem;

namespace rlxc {
namespace {

using rlx::Json;

/// A broken link counts, so that reading it fails instead of the file being left out.
bool isPresent(const fs::path &path) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(path, ignored));
}

/// An object in a JSON file. An absent file is an empty object, and a null value an absent one.
struct Settings {
  std::string file;
  Json json;

  static Settings read(const fs::path &path) {
    return {path.string(), isPresent(path) ? rlx::readJsonObject(path) : Json::object()};
  }

  const Json *find(const std::string &key) const {
    const auto found = json.find(key);
    return found == json.end() || found->is_null() ? nullptr : &*found;
  }

  [[noreturn]] void failExpected(const std::string &key, std::string_view what) const {
    rlx::fail("{}: \"{}\" must be {}, but is {}", file, key, what,
              find(key)->dump(-1, ' ', true).substr(0, 100));
  }

  bool flag(const std::string &key) const {
    if (find(key) && !find(key)->is_boolean())
      failExpected(key, "true or false");
    return find(key) && find(key)->get<bool>();
  }

  double number(const std::string &key, double fallback) const {
    if (find(key) && !(find(key)->is_number() && std::abs(find(key)->get<double>()) < 1e9))
      failExpected(key, "a number below a billion");
    return find(key) ? find(key)->get<double>() : fallback;
  }

  /// One id or a list. A negative id stands for none.
  std::set<rlx::Token> tokens(const std::string &key) const {
    std::set<rlx::Token> ids;
    for (const Json &id : find(key) ? *find(key) : Json::array()) {
      if (!id.is_number_integer() || id.get<double>() > INT32_MAX)
        failExpected(key, "a token id or a list of them");
      if (id.get<int64_t>() >= 0)
        ids.insert(id.get<rlx::Token>());
    }
    return ids;
  }
};

std::string readTemplateFile(const fs::path &path) {
  std::string source = isPresent(path) ? rlx::readFile(path, 10'000'000) : "";
  if (const size_t at = rlx::findInvalidUtf8(source); at != std::string::npos)
    rlx::fail("{} is not valid UTF-8 at byte {}. Save it as UTF-8.", path.string(), at);
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  return source.starts_with(kByteOrderMark) ? source.substr(kByteOrderMark.size()) : source;
}

/// "chat_template" is a template, an object of named ones, or a list of {"name", "template"}.
void readTemplates(const Settings &settings, rlx::ChatTemplate &out) {
  const Json *value = settings.find("chat_template");
  if (!value || !out.source.empty())
    return;
  const auto add = [&](const Json &name, const Json &source) {
    if (!source.is_string())
      settings.failExpected("chat_template", "a template or a list of named templates");
    if (name == "default" || name == "tool_use")
      source.get_to(name == "default" ? out.source : out.toolSource);
  };
  if (!value->is_structured())
    return add("default", *value);
  for (const auto &[key, entry] : value->items())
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
  for (const rlx::Token token : settings.tokens("suppress_tokens"))
    options.logitBias[token] = -INFINITY;
  try {
    options.validate();
  } catch (const rlx::Error &error) {
    rlx::fail("{}: {}", settings.file, error.what());
  }
  return options;
}

} // namespace

TextDescription readFolderText(const fs::path &folder) {
  const Settings config = Settings::read(folder / "config.json");
  const Settings textConfig{config.file, config.json.value("text_config", Json())};
  const Settings generation = Settings::read(folder / "generation_config.json");
  const Settings tokenizer = Settings::read(folder / "tokenizer_config.json");

  TextDescription description;
  if (isPresent(folder / "tokenizer.json"))
    description.tokenizer = readTokenizerJson(folder / "tokenizer.json");
  description.wantsBos = tokenizer.flag("add_bos_token");

  rlx::TextSettings &settings = description.settings;
  for (const Settings *source : {&generation, &config, &textConfig})
    settings.stopTokens.merge(source->tokens("eos_token_id"));
  // LLaDA2 generates by code of its own, which holds these ids and reads no sampling defaults.
  if (config.json.value("model_type", Json()) == "llada2_moe")
    description.diffusion = {.mask = 156895, .end = 156892};
  else // Older checkpoints keep the defaults in config.json.
    settings.sampling = readSampling(generation.json.empty() ? config : generation);

  rlx::ChatTemplate &chatTemplate = settings.chatTemplate;
  chatTemplate.source = readTemplateFile(folder / "chat_template.jinja");
  chatTemplate.toolSource = readTemplateFile(folder / "additional_chat_templates/tool_use.jinja");
  readTemplates(Settings::read(folder / "chat_template.json"), chatTemplate);
  readTemplates(tokenizer, chatTemplate);

  // As in transformers, the older file wins unless tokenizer_config.json is of the newer kind.
  const Settings older = Settings::read(folder / "special_tokens_map.json");
  if (!tokenizer.find("added_tokens_decoder"))
    readSpecialTokens(older.json, chatTemplate.specialTokens);
  readSpecialTokens(tokenizer.json, chatTemplate.specialTokens);
  return description;
}

} // namespace rlxc
