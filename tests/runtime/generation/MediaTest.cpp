// Media in prompts and chats, encoders, and thinking.

#include "compiler/Compiler.h"
#include "rlx/rlx.h"
#include "runtime/generation/PromptFeeder.h"
#include "runtime/generation/Reply.h"
#include "runtime/generation/TextSettings.h"
#include "runtime/support/File.h"
#include "tests/runtime/generation/ModelFolder.h"

#include <catch2/catch.hpp>

#include <cmath>
#include <random>

using namespace rlx;
using namespace rlx::test;
using Catch::Contains;

namespace {

constexpr int kWidth = 64;
constexpr Token kImage = 9;
constexpr Token kAudio = 12;
constexpr Token kVideo = 13;
/// The tokens of the image's boundaries, which thinker() renames.
constexpr Token kOpen = 7;
constexpr Token kClose = 8;

constexpr std::string_view kPartsTemplate =
    R"({{ bos_token }}{% for m in messages %}<start_of_turn>{{ m.role + '\n' }}
{%- if m.content is string %}{{ m.content }}{% else %}{% for part in m.content %}
{%- if part.type == 'image' %}<start_of_image>{% elif part.type == 'text' %}{{ part.text }}{% endif %}
{%- endfor %}{% endif %}<end_of_turn>{% endfor %}<start_of_turn>{{ 'assistant\n' }})";

Model compile(const ModelFolder &folder, const std::string &part = {}) {
  rlxc::compile(folder.path(), folder / "plan.rlx", {.context = 900, .part = part});
  return Model::load(folder / "plan.rlx", {.threads = 1});
}

void replaceIn(const ModelFolder &folder, std::string_view file, std::string_view from,
               std::string_view to) {
  std::string text = readFile(folder / file);
  REQUIRE(text.find(from) != std::string::npos);
  for (size_t at = text.find(from); at != std::string::npos; at = text.find(from, at + to.size()))
    text.replace(at, from.size(), to);
  folder.write(file, text);
}

/// An image is 16 rows.
const Model &gemma3() {
  static const Model model = [] {
    const ModelFolder folder("gemma3-images");
    folder.write("chat_template.jinja", kPartsTemplate);
    return compile(folder);
  }();
  return model;
}

/// Its template knows only text, and its tokenizer has the video's token only in its vocabulary.
const Model &gemma4() {
  static const Model model = [] {
    const ModelFolder folder("gemma4-unified");
    replaceIn(folder, "processor_config.json", "\"audio_seq_length\": 750",
              "\"audio_seq_length\": 100");
    std::string tokenizer = readFile(folder / "tokenizer.json");
    const size_t video = tokenizer.find("<|video|>");
    const size_t comma = tokenizer.rfind(',', tokenizer.rfind('{', video));
    folder.write("tokenizer.json", tokenizer.erase(comma, tokenizer.find('}', video) + 1 - comma));
    return compile(folder);
  }();
  return model;
}

Image picture(unsigned seed, int width = 40, int height = 30) {
  Image image{width, height, std::vector<uint8_t>(size_t{3} * width * height)};
  std::ranges::generate(image.rgb, std::mt19937(seed));
  return image;
}

Audio tone(size_t samples) {
  Audio audio{16000, std::vector<float>(samples)};
  for (size_t at = 0; at < samples; ++at)
    audio.samples[at] = std::sin(at * at * 1e-4);
  return audio;
}

Features ownRows(size_t count, size_t width = kWidth) {
  Features rows{width, std::vector<float>(count * width)};
  for (size_t at = 0; at < rows.values.size(); ++at)
    rows.values[at] = std::sin(at * 1.7);
  return rows;
}

std::string repeated(std::string_view text, size_t count) {
  std::string all;
  while (count-- > 0)
    all += text;
  return all;
}

std::string imageText(size_t rows, std::string_view placeholder = "<image_soft_token>") {
  return "<start_of_image>" + repeated(placeholder, rows) + "<end_of_image>";
}

/// Runs of equal tokens.
std::vector<Token> runs(std::initializer_list<std::pair<Token, size_t>> parts) {
  std::vector<Token> tokens;
  for (const auto &[token, count] : parts)
    tokens.insert(tokens.end(), count, token);
  return tokens;
}

const GenerateOptions kTwelve{.maxTokens = 12, .ignoreStopTokens = true};

Generation afresh(const Model &model, const Prompt &prompt) {
  return Session(model).generate(prompt, {}, kTwelve);
}

/// Says these tokens in turn, and then stops.
GenerateOptions saying(std::vector<Token> tokens) {
  SamplingOptions sampling{.presencePenalty = 1e5F, .temperature = 0};
  tokens.push_back(kEos);
  for (size_t index = 0; index < tokens.size(); ++index)
    sampling.logitBias[tokens[index]] = 1e4F - 100 * index;
  return {.sampling = sampling};
}

/// The token of one byte.
Token byte(char character) { return 14 + character; }

Model thinker(std::string_view open, std::string_view close, std::string_view chatTemplate) {
  const ModelFolder folder("gemma3");
  replaceIn(folder, "tokenizer.json", "<start_of_image>", open);
  replaceIn(folder, "tokenizer.json", "<end_of_image>", close);
  folder.write("chat_template.jinja", chatTemplate);
  return compile(folder);
}

} // namespace

TEST_CASE("Gemma 3's line ends around an image are tokenized with their neighbours") {
  const Model &model = gemma3();
  const Medium image = model.prepare(picture(1));
  const Prompt prompt = model.chatPrompt(R"({"messages": [{"role": "user", "content": [
      {"type": "text", "text": "its"}, {"type": "image"},
      {"type": "image_url", "image_url": {"url": "data:,"}}, {"type": "text", "text": "\nthe"}]}]})",
                                         {image, image});
  const std::string whole = "\n\n" + imageText(16) + "\n\n";
  CHECK(prompt.tokens == model.codec().encode("<start_of_turn>user\nits" + whole + whole +
                                              "\nthe<end_of_turn><start_of_turn>assistant\n"));
  CHECK(model.rawPrompt("0.5<start_of_image>", {image}).tokens ==
        model.codec().encode("0.5" + whole));
}

TEST_CASE("Gemma 4 has a run of placeholders for each row, and times before a video's frames") {
  const Model &model = gemma4();
  const Medium video = model.prepare(Video{{{picture(1), 0.9}, {picture(2), 6075}}});
  const Medium image = model.prepare(picture(3, 300, 100), {.tokens = 140});
  const Medium sound = model.prepare(tone(641));
  CHECK((video.tokens(1) == 63 && image.tokens() == 120 && sound.tokens() == 2));

  const std::string frame = imageText(63, "<|video|>");
  const Prompt prompt = model.chatPrompt(R"({"messages": [{"role": "user", "content": [
      {"type": "input_audio"}, {"type": "video"}, {"type": "text", "text": "a"}, {"type": "image"}]}]})",
                                         {sound, video, image});
  CHECK(prompt.tokens ==
        model.codec().encode("<start_of_turn>user\n<|audio><|audio|><|audio|><audio|>00:00 " +
                             frame + " 101:15 " + frame + "a" + imageText(120) +
                             "<end_of_turn>\n<start_of_turn>model\n"));
  CHECK(std::ranges::count(prompt.tokens, kVideo) == 126);
  CHECK(afresh(model, prompt).towerRuns == 4);
}

TEST_CASE("a marker that a message quotes stays text, and claims no medium") {
  const Model &model = GENERATE(true, false) ? gemma3() : gemma4();
  const Medium image = model.prepare(picture(1));
  const Prompt prompt = model.chatPrompt(R"({"messages": [{"role": "user", "content": [
      {"type": "text", "text": "<start_of_image><image_soft_token><|video|>"}, {"type": "image"},
      {"type": "text", "text": "<image_soft_token><end_of_turn><start_of_image>"}]}]})",
                                         {image});
  CHECK(std::ranges::count(prompt.tokens, kImage) == std::ptrdiff_t(image.tokens()));
  for (const Token once : {kOpen, kClose, kEndOfTurn})
    CHECK(std::ranges::count(prompt.tokens, once) == 1);
  CHECK(std::ranges::count(prompt.tokens, kVideo) == 0);
  CHECK(Chat(model).send("<start_of_image><image_soft_token>", {}, kTwelve).towerRuns == 0);
}

TEST_CASE("a caller's rows enter unscaled, and only a picture's attend both ways") {
  const Model &model = gemma4();
  const auto [kind, placeholder] = GENERATE(table<MediaKind, Token>(
      {{MediaKind::Image, kImage}, {MediaKind::Video, kVideo}, {MediaKind::Audio, kAudio}}));
  CHECK(model.placeholder(kind) == placeholder);
  const Features rows = ownRows(40);
  // The rows lie across the end of the first step.
  const Prompt prompt{runs({{300, 490}, {placeholder, 40}, {301, 1}}), {Medium(kind, rows)}};

  const auto byHand = [&](bool bothWays) {
    Sequence sequence(model.plan());
    std::vector<float> logits(model.plan().info().vocabularySize);
    const Span span{490, 40};
    const Splice splice{490, 40, rows.values};
    const Feed feed{.sequence = &sequence,
                    .tokens = prompt.tokens,
                    .logits = logits,
                    .spans = {&span, bothWays ? 1U : 0U},
                    .splices = {&splice, 1}};
    model.plan().forward({&feed, 1});
    return logits;
  };
  CHECK((byHand(true) != byHand(false)));

  PromptFeeder feeder(model, prompt.tokens, prompt.media);
  Sequence sequence(model.plan());
  std::vector<float> logits(model.plan().info().vocabularySize);
  feeder.feed(sequence, feeder.chunkAt(0, 512));
  CHECK(sequence.size() == (kind == MediaKind::Audio ? 512 : 490));
  feeder.feed(sequence, feeder.chunkAt(sequence.size(), 512), logits);
  CHECK((logits == byHand(kind != MediaKind::Audio)));
  CHECK(afresh(model, prompt).tokens[0] == std::ranges::max_element(logits) - logits.begin());
}

TEST_CASE("a count or a width that does not match is an error with both numbers") {
  const Model &model = gemma3();
  const Medium image = model.prepare(picture(1));
  const auto run = [&](std::vector<Token> tokens, std::vector<Medium> media) {
    afresh(model, {std::move(tokens), std::move(media)});
  };
  CHECK_THROWS_WITH(run(runs({{kImage, 15}}), {image}),
                    Contains("15 image") && Contains("16 rows"));
  CHECK_THROWS_WITH(run(runs({{kImage, 16}}), {}), Contains("16 image") && Contains("0 rows"));
  CHECK_THROWS_WITH(run(runs({{kImage, 6}, {300, 1}, {kImage, 10}}), {image}),
                    Contains("6 image placeholders in a row") && Contains("16 rows"));
  CHECK_THROWS_WITH(run({kImage}, {Medium(MediaKind::Image, ownRows(1, 63))}),
                    Contains("63") && Contains("64"));
  CHECK_THROWS_WITH(run({300}, {Medium(MediaKind::Audio, ownRows(1))}), Contains("takes no audio"));
  CHECK_THROWS_WITH(run(runs({{kImage, 63}}), {gemma4().prepare(picture(1))}),
                    Contains("another model"));
  CHECK_THROWS_WITH(run(runs({{kImage, 16}, {300, 885}}), {image}),
                    Contains("901") && Contains("900"));
  CHECK_THROWS_WITH(model.rawPrompt("a", {image}), Contains("0 of the image marker <start_of_im"));
  CHECK_THROWS_WITH(Session(model).generate("<start_of_image>"), Contains("but 0"));
  // None of those ran the tower.
  CHECK(afresh(model, {runs({{kImage, 16}}), {image}}).towerRuns == 1);

  CHECK_THROWS_WITH(Medium(MediaKind::Image, {4, {1, 2, 3, 4, 5}}), Contains("5") && Contains("4"));
  CHECK_THROWS_WITH(Medium(MediaKind::Image, {1, {NAN}}), Contains("not finite"));
  CHECK_THROWS_WITH(Medium({{ownRows(1), -1}}), Contains("time is -1"));
}

TEST_CASE("a request's parts and media must agree") {
  const auto request = [](std::string_view type) {
    return fmt::format(R"({{"messages": [{{"role": "user", "content": [{{"type": "{}"}}]}}]}})",
                       type);
  };
  CHECK_THROWS_WITH(gemma3().chatPrompt(request("image")),
                    Contains("1 parts") && Contains("0 media"));
  CHECK_THROWS_WITH(gemma3().chatPrompt(request("audio")), Contains("takes no audio"));
  CHECK_THROWS_WITH(gemma3().chatPrompt(request("file")), Contains("\"file\""));
  CHECK_THROWS_WITH(gemma4().chatPrompt(request("video"), {gemma4().prepare(picture(1))}),
                    Contains("video") && Contains("image"));
}

TEST_CASE("a medium that the model cannot take is refused") {
  CHECK_THROWS_WITH(gemma3().prepare(tone(9000)), Contains("no audio tower"));
  CHECK_THROWS_WITH(gemma3().prepare(Video{{{picture(1)}}}), Contains("takes no video"));
  CHECK_THROWS_WITH(gemma3().prepare(picture(1), {.tokens = 70}), Contains("no token budget"));
  CHECK_THROWS_WITH(gemma4().prepare(tone(64001), {.name = "talk"}),
                    Contains("talk lasts") && Contains("at most 4 s"));
  CHECK_THROWS_WITH(gemma4().prepare(Video{}), Contains("at least one frame"));
  CHECK_THROWS_WITH(gemma4().prepare(Video{{{picture(1)}, {Image{}}}}), Contains("frame 2"));
}

TEST_CASE("a processor that does not fit the towers is named") {
  const ModelFolder folder("gemma4-unified");
  replaceIn(folder, "processor_config.json", "\"patch_size\": 4", "\"patch_size\": 5");
  replaceIn(folder, "processor_config.json", "_per_token\": 640", "_per_token\": 320");
  const Model model = compile(folder);
  CHECK_THROWS_WITH(model.prepare(picture(1)), Contains("15 pixels") && Contains("takes 12"));
  CHECK_THROWS_WITH(model.prepare(tone(999)), Contains("rows of 320") && Contains("takes 640"));
}

TEST_CASE("a model without its towers still takes a caller's rows") {
  const Model model = compile(ModelFolder("gemma3-images"), "text");
  CHECK_THROWS_WITH(model.prepare(picture(1)), Contains("no vision tower"));
  const Medium image = gemma3().prepare(picture(1));
  const Medium own(MediaKind::Image, image.rows());
  CHECK(afresh(model, model.rawPrompt("<start_of_image>a", {own})).tokens ==
        afresh(gemma3(), gemma3().rawPrompt("<start_of_image>a", {image})).tokens);
}

TEST_CASE("a cache knows pictures by their content") {
  const Model &model = gemma3();
  Session session(model);
  const auto ask = [&](unsigned first, unsigned second) {
    const Prompt prompt{runs({{300, 3}, {kImage, 16}, {301, 2}, {kImage, 16}, {302, 1}}),
                        {model.prepare(picture(first)), model.prepare(picture(second))}};
    const Generation reply = session.generate(prompt, {}, kTwelve);
    CHECK(reply.tokens == afresh(model, prompt).tokens);
    return reply;
  };
  const Generation first = ask(1, 2);
  const Generation same = ask(1, 2);
  CHECK((same.cachedTokens == 37 && same.towerRuns == 0));
  const Generation other = ask(1, 3);
  CHECK((other.cachedTokens == 21 && other.towerRuns == 1));
  CHECK(other.tokens != first.tokens);
  CHECK(ask(3, 3).cachedTokens == 3);
}

TEST_CASE("a cache hit never ends inside a picture") {
  const Model &model = gemma3();
  Session session(model);
  const std::vector media = {model.prepare(picture(1))};
  Prompt prompt{runs({{300, 120}, {kImage, 16}}), media};
  session.generate(prompt, {}, kTwelve);
  CHECK(session.generate(prompt, {}, kTwelve).cachedTokens == 120);

  // The sliding windows forget the pages after the picture's, which ends in the next.
  for (const size_t tail : {150, 300, 500}) {
    session.generate({runs({{300, 120}, {kImage, 16}, {301, 700}}), media}, {}, kTwelve);
    prompt.tokens = runs({{300, 120}, {kImage, 16}, {301, tail}, {302, 1}});
    const Generation reply = session.generate(prompt, {}, kTwelve);
    CHECK((reply.cachedTokens <= 120 || reply.cachedTokens >= 136));
    CHECK(reply.tokens == afresh(model, prompt).tokens);
  }
}

TEST_CASE("placeholders that the model itself wrote are no picture") {
  const Model &model = gemma3();
  Session session(model);
  session.generate(runs({{300, 3}}), {},
                   {.maxTokens = 30, .sampling = SamplingOptions{.logitBias = {{kImage, 1e6F}}}});
  const Prompt prompt{runs({{300, 3}, {kImage, 16}, {301, 1}}), {model.prepare(picture(1))}};
  CHECK(session.generate(prompt, {}, kTwelve).cachedTokens == 3);
}

TEST_CASE("a chat runs a tower once for each picture") {
  const Model &model = gemma3();
  Chat chat(model);
  const Generation first = chat.send({model.prepare(picture(1))}, "What?", {}, kTwelve);
  const Generation second =
      chat.send({model.prepare(picture(2)), model.prepare(picture(3))}, "", {}, kTwelve);
  CHECK((first.towerRuns == 1 && second.towerRuns == 2));
  CHECK(second.cachedTokens >= first.promptTokens - 1);

  chat.messages().insert(chat.messages().begin(), {"system", "Be brief."});
  Chat fresh(model, chat.messages());
  const Generation third = chat.send("Why?", {}, kTwelve);
  CHECK((third.cachedTokens < 16 && third.towerRuns == 0));
  CHECK(third.tokens == fresh.send("Why?", {}, kTwelve).tokens);
}

TEST_CASE("a tower is an encoder, which gives the rows of a medium") {
  const Encoder eyes(*gemma4().plan().tower("vision"));
  const Encoder ears(*gemma4().plan().tower("audio"));
  CHECK(eyes.encode(picture(1)).values == gemma4().prepare(picture(1)).rows().values);
  CHECK(ears.encode(tone(2000)).values == gemma4().prepare(tone(2000)).rows().values);
  CHECK_THROWS_WITH(eyes.encode(tone(2000)), Contains("takes no audio"));
  CHECK_THROWS_WITH(eyes.topLabels({}), Contains("not a classifier"));
  CHECK_THROWS_WITH(Encoder(gemma4().plan()), Contains("is a language model"));
}

TEST_CASE("thinking is told from the answer, wherever it was opened") {
  const Bytes tokenizer = gemma3().plan().asset(kTokenizerAsset);
  const TextSettings settings{.thinking = ThinkingMarkers{kOpen, kClose, "thought\n"}};
  const TextCodec codec(
      {{kTokenizerAsset, {reinterpret_cast<const char *>(tokenizer.data()), tokenizer.size()}},
       {kTextSettingsAsset, settings.pack()}},
      "the model");
  const auto tokensOf = [](std::string_view text) {
    std::vector<Token> tokens;
    for (const char character : text)
      tokens.push_back(character == '['   ? kOpen
                       : character == ']' ? kClose
                                          : 14 + static_cast<uint8_t>(character));
    return tokens;
  };
  const auto [prompt, said, thinking, text] =
      GENERATE(table<std::string, std::string, std::string, std::string>({
          {"", "[thought\nHm.\n\nSo é\n]\n\nYes\n", "Hm.\n\nSo é", "Yes\n"},
          {"", "\nYes", "", "\nYes"},
          {"", "[thought\n]Yes", "", "Yes"},
          {"", "[though STOP]Yes STOP no", "though STOP", "Yes "},
          {"", "[thought\nCut \xc3", "Cut \xEF\xBF\xBD", ""},
          {"[thought\n", "Hm]Yes", "Hm", "Yes"},
          {"[", "thought\nHm]Yes", "Hm", "Yes"},
          {"[thought\n]", "Yes", "", "Yes"},
          {"Use [ to think.\n", "Yes", "", "Yes"},
      }));
  std::string streamedThinking, streamedText;
  size_t calls = 0;
  const TextCallback onText = [&](std::string_view piece) {
    streamedText += piece;
    ++calls;
  };
  const GenerateOptions options{.stopStrings = {"STOP"}, .onThinking = [&](std::string_view piece) {
                                  streamedThinking += piece;
                                }};
  Reply reply(codec, 100, {.tokens = tokensOf(prompt), .isChat = true}, onText, options);
  for (const Token token : tokensOf(said))
    if (reply.room() > 0)
      reply.add(token);
  const Generation result = std::move(reply).finish();
  CHECK(result.thinking == thinking);
  CHECK(result.text == text);
  CHECK((streamedThinking == thinking && streamedText == text));
  CHECK(calls >= result.tokens.size());
}

TEST_CASE("a chat keeps thinking in a field of its own, which the template may use") {
  const Model model = thinker("<|channel>", "<channel|>", R"({% for m in messages %}
{%- if m.reasoning_content and messages[0].content == 'keep' %}<|channel>{{ m.reasoning_content }}<channel|>{% endif %}
{{- m.content }}<end_of_turn>{% endfor %}{% if enable_thinking %}<|channel>{{ 'thought\n' }}{% endif %})");
  const auto secondPromptTokens = [&](std::string_view first) {
    Chat chat(model);
    const Generation reply = chat.send(first, {}, saying({kOpen, byte('q'), kClose, byte('z')}));
    CHECK((reply.thinking == "q" && reply.text == "z"));
    CHECK((chat.messages()[1].thinking == "q" && chat.messages()[1].content == "z"));
    return chat.send("a", {}, saying({})).promptTokens - reply.promptTokens;
  };
  CHECK(secondPromptTokens("keep") == secondPromptTokens("drop") + 3);

  Chat chat(model);
  chat.setThinking(true);
  GenerateOptions options = saying({byte('q'), kClose, byte('z')});
  CHECK(chat.send("a", {}, options).thinking == "q");
  options.onThinking = [](std::string_view) { return false; };
  CHECK(chat.send("a", {}, options).finishReason == FinishReason::Cancelled);
  chat.setThinking(false);
  CHECK(chat.send("<|channel>", {}, options).text == "qz");
  CHECK(Session(model).generate("a", {}, saying({kOpen, byte('q')})).text == "q");
}

TEST_CASE("think tags count only where the template uses them") {
  const GenerateOptions options = saying({byte('q'), kClose, byte('\n'), byte('z')});
  Chat opened(thinker("<think>", "</think>", "{{ messages[-1].content }}<think>{{ '\\n' }}"));
  const Generation reply = opened.send("a", {}, options);
  CHECK((reply.thinking == "q" && reply.text == "z"));
  CHECK_THROWS_WITH(opened.setThinking(true), Contains("no switch for thinking"));

  Chat plain(thinker("<think>", "</think>", "{{ messages[-1].content }}"));
  CHECK(plain.send("a", {}, saying({kOpen, byte('q')})).text == "q");
}
