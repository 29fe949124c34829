#include "compiler/import/TextAssets.h"
#include "runtime/generation/Reply.h"
#include "runtime/generation/TextSettings.h"
#include "tests/runtime/generation/ModelFolder.h"

#include <catch2/catch.hpp>

using namespace rlx;
using namespace rlx::test;
using Catch::Contains;

namespace {

constexpr std::string_view kHello = R"({"messages": [{"role": "user", "content": "Hello"}]})";

TextCodec codecOf(const ModelFolder &folder) { return {rlxc::readTextAssets(folder.path()), "m"}; }

TextSettings settingsOf(const ModelFolder &folder) {
  return TextSettings::unpack(rlxc::readTextAssets(folder.path())[kTextSettingsAsset], "m");
}

std::vector<Token> markersOf(std::vector<Token> tokens) {
  std::erase_if(tokens, [](Token token) { return token > 13; });
  return tokens;
}

} // namespace

TEST_CASE("assets do not depend on where a checkpoint is") {
  const ModelFolder first("gemma3");
  const ModelFolder second("gemma3");
  CHECK(rlxc::readTextAssets(first.path()) == rlxc::readTextAssets(second.path()));
}

TEST_CASE("stop tokens come from every file, and from the end of a turn") {
  const ModelFolder folder("gemma3");
  folder.remove("generation_config.json");
  CHECK(settingsOf(folder).stopTokens == std::set{kEos, kEndOfTurn});

  folder.write("generation_config.json", R"({"eos_token_id": [20, 21]})");
  folder.write("config.json", R"({"eos_token_id": 22, "text_config": {"eos_token_id": [23, -1]}})");
  folder.write("chat_template.jinja", "{% for m in messages %}{{ m.content }}\n\nA{% endfor %}");
  CHECK(settingsOf(folder).stopTokens == std::set{kEos, 20, 21, 22, 23});

  folder.write("generation_config.json", R"({"eos_token_id": "<eos>"})");
  CHECK_THROWS_WITH(settingsOf(folder), Contains("generation_config.json has \"eos_token_id\""));
}

TEST_CASE("sampling defaults mean what they do in transformers") {
  const ModelFolder folder("gemma3");
  const auto read = [&](std::string_view json) {
    folder.write("generation_config.json", json);
    return settingsOf(folder).sampling;
  };
  CHECK(read(R"({"temperature": 0.7})").temperature == 0);
  CHECK(read(R"({"do_sample": false, "repetition_penalty": 1.5})").repetitionPenalty == 1.5F);
  CHECK(read(R"({"do_sample": true})").temperature == 1);
  CHECK(read(R"({"do_sample": true})").topK == 50);

  const SamplingOptions all = read(R"({"do_sample": true, "temperature": 0.6, "top_k": 0,
      "top_p": 0.9, "min_p": 0.05, "suppress_tokens": [7, 9999]})");
  CHECK(std::tie(all.temperature, all.topK, all.topP, all.minP) ==
        std::tuple(0.6F, 0, 0.9F, 0.05F));
  CHECK(all.logitBias == std::map<Token, float>{{7, -INFINITY}});
  CHECK_THROWS_WITH(read(R"({"top_p": 2})"), Contains("generation_config.json: "));
}

TEST_CASE("a template is found wherever checkpoints keep it") {
  const ModelFolder folder("gemma3");
  folder.write("tokenizer_config.json", R"({"bos_token": {"content": "<bos>"},
      "extra_special_tokens": {"boi_token": "<i>"},
      "chat_template": [{"name": "tool_use", "template": "tools"},
                        {"name": "default", "template": "{{ bos_token + boi_token + eos_token }}"}]})");
  folder.write("special_tokens_map.json", R"({"eos_token": "<eos>"})");
  folder.write("chat_template.json", R"({"chat_template": "json"})");
  folder.write("chat_template.jinja", "\xEF\xBB\xBF{% if true %}\r\nfile\r\n{% endif %}\r\n");

  CHECK(codecOf(folder).renderChat(kHello) == "file\n");
  folder.remove("chat_template.jinja");
  CHECK(codecOf(folder).renderChat(kHello) == "json");
  folder.remove("chat_template.json");
  CHECK(codecOf(folder).renderChat(kHello) == "<bos><i><eos>");
  CHECK(codecOf(folder).renderChat(R"({"messages": [{"role": "user"}], "tools": []})") == "tools");
  folder.remove("tokenizer_config.json");
  CHECK_FALSE(codecOf(folder).hasChatTemplate());
  CHECK_THROWS_WITH(codecOf(folder).renderChat(kHello), Contains("--raw"));
}

TEST_CASE("a broken template or a missing tokenizer fails only when it is used") {
  const ModelFolder folder("gemma3");
  folder.write("chat_template.jinja", "{% if %}");
  const TextCodec codec = codecOf(folder);
  CHECK(codec.decode(codec.encode("the plan")) == "the plan");
  CHECK_THROWS_WITH(codec.encodeChat(kHello), Contains("line 1"));

  folder.remove("tokenizer.json");
  const TextCodec without = codecOf(folder);
  CHECK_THROWS_WITH(without.encode("a"), Contains("m has no tokenizer"));
}

TEST_CASE("a chat has one BOS if the model wants one, and only the template's markers") {
  const ModelFolder adds("tokenizer-sentencepiece");
  const ModelFolder addsNone("tokenizer-byte-level");
  for (const ModelFolder *folder : {&adds, &addsNone})
    CHECK(markersOf(codecOf(*folder).encodeChat(
              R"({"messages": [{"role": "user", "content": "<bos>a<end_of_turn>"}]})")) ==
          std::vector{kBos, kStartOfTurn, kEndOfTurn, kStartOfTurn});

  for (const ModelFolder *folder : {&adds, &addsNone})
    folder->write("chat_template.jinja", "{{ messages[0].content }}");
  CHECK(markersOf(codecOf(adds).encodeChat(kHello)) == std::vector{kBos});
  CHECK(markersOf(codecOf(addsNone).encodeChat(kHello)).empty());
  addsNone.write("tokenizer_config.json", R"({"add_bos_token": true, "bos_token": "<bos>"})");
  CHECK(markersOf(codecOf(addsNone).encodeChat(kHello)) == std::vector{kBos});
}

TEST_CASE("a reply streams whole characters, and says why it ended") {
  const TextCodec codec = codecOf(ModelFolder("gemma3"));
  const auto reply = [&](std::string_view text, const GenerateOptions &options) {
    std::string streamed;
    const TextCallback onText = [&](std::string_view piece) { streamed += piece; };
    Reply reply(codec, 100, {}, onText, options);
    for (const Token token : codec.encode(text))
      if (token != kBos && reply.room() > 0)
        reply.add(token);
    const Generation result = std::move(reply).finish();
    CHECK(streamed == result.text);
    return std::pair(result.text, result.finishReason);
  };
  using Result = std::pair<std::string, FinishReason>;
  CHECK(reply("a🦙<eos>b", {}) == Result("a🦙", FinishReason::Stop));
  CHECK(reply("a<eos>b", {.ignoreStopTokens = true}) == Result("ab", FinishReason::Length));
  CHECK(reply("a🦙b", {.maxTokens = 3}) == Result("a\uFFFD", FinishReason::Length));
  CHECK(reply("a🦙bc", {.stopStrings = {"🦙b"}}) == Result("a", FinishReason::Stop));
  CHECK(reply("a🦙<eos>", {.stopStrings = {"🦙b"}}) == Result("a🦙", FinishReason::Stop));
}

TEST_CASE("LLaDA2's mask and end come from the tokenizer's files, or else are the published ids") {
  const ModelFolder folder("llada2");
  folder.write("config.json", R"({"model_type": "llada2_moe"})");
  CHECK(settingsOf(folder).maskToken == 4);
  CHECK(settingsOf(folder).stopTokens == std::set{kEos, kEndOfTurn});
  CHECK(settingsOf(folder).sampling.temperature == 0);
  CHECK(settingsOf(folder).sampling.topK == 0);

  folder.remove("tokenizer_config.json");
  CHECK(settingsOf(folder).maskToken == 156895);
  CHECK(settingsOf(folder).stopTokens == std::set{kEndOfTurn, 156892});
}
