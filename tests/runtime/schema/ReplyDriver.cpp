// Plays the model of the checkpoint folder that it is given. Each line of input is a job in JSON,
// and gets a line of output. A job renders a "request", or feeds a reply the tokens that it is to
// "say", or else random ones that the reply allows.

#include "compiler/import/text/TextDescription.h"
#include "runtime/generation/Reply.h"
#include "runtime/support/Json.h"

#include <iostream>
#include <random>

using namespace rlx;

namespace {

/// Half of the time it takes a token that closes something, so that walks end.
Token pick(const Tokenizer &tokenizer, std::span<const float> logits, std::mt19937 &random) {
  std::vector<Token> allowed;
  std::vector<Token> closing;
  for (Token token = 0; token < tokenizer.size(); ++token)
    if (logits[token] == 0) {
      allowed.push_back(token);
      if (tokenizer.bytes(token).find_first_of("\"]}>:@") != std::string_view::npos)
        closing.push_back(token);
    }
  const std::vector<Token> &from = random() % 2 && !closing.empty() ? closing : allowed;
  return from.at(random() % from.size());
}

Json play(const TextCodec &codec, const Tokenizer &tokenizer, const Json &job) {
  Json out = {{"pieces", Json::array()}, {"calls", Json::array()}};
  GenerateOptions options;
  if (job.contains("schema"))
    options.jsonSchema = job["schema"].get<std::string>();
  options.tools = {job.value("tools", ""), job.value("choice", ToolChoice::Auto),
                   job.value("name", ""), job.value("parallel", true)};
  options.onToolCall = [&](const ToolCallPiece &piece) {
    out["pieces"].push_back({piece.index, piece.name, piece.arguments});
  };
  const TextCallback onText;
  const std::vector<Token> said = job.value("say", std::vector<Token>());
  Reply reply(codec, said.empty() ? 2000 : said.size(), {.isChat = true}, onText, options);
  std::mt19937 random(job.value("seed", 0));
  for (size_t at = 0; reply.room() > 0; ++at) {
    std::vector<float> logits(tokenizer.size());
    reply.constrain(logits);
    const Token token = said.empty() ? pick(tokenizer, logits, random) : said[at];
    if (logits[token] != 0)
      return {{"finish", "refused"}};
    reply.add(token);
  }
  const Generation result = std::move(reply).finish();
  for (const auto &[name, arguments] : result.toolCalls)
    out["calls"].push_back(Json::array({name, arguments}));
  out["text"] = result.text;
  out["thinking"] = result.thinking;
  out["finish"] = result.finishReason == FinishReason::ToolCalls ? "calls"
                  : result.finishReason == FinishReason::Stop    ? "stop"
                                                                 : "length";
  return out;
}

Json render(const TextCodec &codec, const TextSettings &settings, const std::string &request) {
  const bool isBare = settings.tools && settings.tools->style == ToolFormat::Style::Bare;
  const MediaRequest adapted(request, "the request", settings.chatTemplate, isBare);
  return {{"text", codec.renderChat(adapted.json)}, {"tokens", codec.encodeChat(adapted.json)}};
}

} // namespace

int main(int, char **arguments) {
  Assets assets = rlxc::readTextAssets(arguments[1]);
  const TextCodec codec(assets, "the model");
  const Tokenizer tokenizer(std::as_bytes(std::span(assets[kTokenizerAsset])));
  const TextSettings settings = TextSettings::unpack(assets[kTextSettingsAsset], "the model");
  for (std::string line; std::getline(std::cin, line);) {
    const Json job = parseJson(line, "the job");
    try {
      std::cout << (job.contains("request") ? render(codec, settings, job["request"])
                                            : play(codec, tokenizer, job));
    } catch (const Error &error) {
      std::cout << Json{{"error", error.what()}};
    }
    std::cout << '\n';
  }
}
