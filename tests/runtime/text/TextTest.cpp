#include "compiler/import/tokenizer/TokenizerSpec.h"
#include "runtime/support/Fail.h"
#include "runtime/text/TextStream.h"
#include "runtime/text/Utf8.h"

#include <catch2/catch.hpp>

#include <random>

using namespace rlx;
using Catch::Contains;
using rlxc::TokenizerSpec;
using Kind = TextStep::Kind;

namespace {

/// Gemma's kind, in which bytes are tokens 0 to 255 and merges can spell the control token <s>.
TokenizerSpec smallSpec() {
  TokenizerSpec spec{.source = "small", .byteFallback = true};
  for (int byte = 0; byte < 256; ++byte)
    spec.vocabulary.push_back(fmt::format("<0x{:02X}>", byte));
  for (const char *token : {"<s>", "<", ">", "s", "a", "b", "▁", "<s", "ab", "▁ab", "aa", "§"})
    spec.vocabulary.emplace_back(token);
  spec.merges = {{"<", "s"}, {"<s", ">"}, {"a", "b"}, {"▁", "ab"}, {"a", "a"}};
  spec.added = {{.text = "<s>", .id = 256, .special = true},
                {.text = "§", .id = 267, .special = true},
                {.text = "<b>", .id = 268},
                {.text = "<call>", .id = 269},
                {.text = "\n\n", .id = 270},
                {.text = "<n>", .id = 271, .special = true, .normalized = true}};
  spec.normalizer = {{.kind = Kind::Nfkc}, {.kind = Kind::Replace, .pattern = " ", .text = "▁"}};
  spec.prefix = {256};
  spec.decoder = {.replacements = {{"▁", " "}}, .byteFallback = true};
  return spec;
}

struct Packed {
  std::string blob;
  Tokenizer tokenizer{std::as_bytes(std::span(blob))};

  explicit Packed(const TokenizerSpec &spec = smallSpec()) : blob(rlxc::packTokenizer(spec)) {}

  /// The tokens' spellings between bars, for a text whose quoted parts are in braces.
  std::string show(std::string_view braced) const {
    MarkedText marked;
    for (const char byte : braced) {
      if (byte == '{')
        marked.quoted.push_back({marked.text.size(), 0});
      else if (byte == '}')
        marked.quoted.back().end = marked.text.size();
      else
        marked.text += byte;
    }
    std::string shown;
    for (const Token token : tokenizer.encode(marked))
      shown += fmt::format("{}{}", shown.empty() ? "" : "|", tokenizer.spelling(token));
    return shown;
  }
};

} // namespace

TEST_CASE("Tokens are looked up both ways, and the post-processor's are optional") {
  const Packed packed;
  const Tokenizer &tokenizer = packed.tokenizer;
  CHECK(tokenizer.size() == 272);
  CHECK(tokenizer.find("<call>") == 269);
  CHECK(!tokenizer.find("<none>"));
  CHECK(tokenizer.encode("ab") == std::vector<Token>{264});
  CHECK(tokenizer.encode("ab", AddSpecial::Yes) == std::vector<Token>{256, 264});
  CHECK(packed.blob == Packed().blob);
}

TEST_CASE("Quoted text makes no control token") {
  TokenizerSpec spec = smallSpec();
  spec.ignoreMerges = GENERATE(false, true);
  const Packed packed(spec);
  CHECK(packed.show("<s>{ab}<s>") == "<s>|ab|<s>");
  CHECK(packed.show("<s>{<s>}<s>") == "<s>|<s|>|<s>");
  CHECK(packed.show("<{s}>") == "<s|>");
  CHECK(packed.show("<s{>}") == "<s|>");
  CHECK(packed.show("§{§}") == "§|<0xC2>|<0xA7>");
  // Marks follow the text through the normalizer, which here changes its length.
  CHECK(packed.show("{ ａ }<n>{<n>}<n>") == "▁|a|▁|<n>|<|<0x6E>|>|<n>");
  CHECK(packed.show("{＜ｓ＞}") == "<s|>");
  CHECK(packed.show("{＜ｎ＞}") == "<|<0x6E>|>");
  CHECK(packed.show("<n>{ａ}") == "<n>|a");
}

TEST_CASE("Quoting changes nothing else") {
  const Packed packed;
  CHECK(packed.show(" {a}b{<b>\n}\n") == "▁ab|<b>|\n\n");
  CHECK_THROWS_WITH(packed.tokenizer.encode(MarkedText{"ab", {{1, 3}}}), Contains("1 to 3"));
}

TEST_CASE("A marker that the template spells is a control token, and is still decoded") {
  TokenizerSpec spec = smallSpec();
  rlxc::markTemplateTokens(spec, "{{ '<call>' }}\n\n");
  const Packed packed(spec);
  CHECK(packed.show("{<b>\n\n}<call>") == "<b>|\n\n|<call>");
  CHECK(packed.show("{<call>}") == "<|<0x63>|a|<0x6C>|<0x6C>|>");
  CHECK(decode(packed.tokenizer, std::vector<Token>{269}) == "<call>");
}

TEST_CASE("Text that is not UTF-8 is refused with its offset") {
  const std::string bad =
      GENERATE("\xFF", "\x80", "\xC0\x80", "\xE4\xBD", "\xED\xA0\x80", "\xF4\x90\x80\x80");
  CHECK_THROWS_WITH(Packed().tokenizer.encode("aé" + bad), Contains("UTF-8 at byte 3"));
}

TEST_CASE("A word that cannot be cut, and a long run of marks, are encoded") {
  const Packed packed;
  CHECK(packed.tokenizer.encode(std::string(200'000, 'a')) == std::vector<Token>(100'000, 266));
  std::string marks;
  for (int i = 0; i < 50'000; ++i)
    marks += "\u0301\u0323";
  const std::string ordered = decode(packed.tokenizer, packed.tokenizer.encode(marks));
  CHECK(ordered.find("\u0301") == marks.size() / 2);
}

TEST_CASE("A damaged blob gives an error or ids in range") {
  TokenizerSpec spec = smallSpec();
  spec.preTokenizer = {{.kind = Kind::Split, .pattern = "\\p{N}", .regex = true}};
  const std::string blob = rlxc::packTokenizer(spec);
  const auto survives = [](const std::string &damaged) {
    try {
      const Tokenizer tokenizer(std::as_bytes(std::span(damaged)));
      const MarkedText text{"<s> ab1aa<n>é\n\n<call>§", {{0, 5}}};
      const std::vector<Token> tokens = tokenizer.encode(text, AddSpecial::Yes);
      if (std::ranges::any_of(tokens, [&](Token id) { return id < 0 || id >= tokenizer.size(); }))
        FAIL("an id is out of range");
      decode(tokenizer, tokens);
      return true;
    } catch (const Error &) {
      return false;
    }
  };
  REQUIRE(survives(blob));
  for (size_t size = 0; size + 8 < blob.size(); size += 7)
    REQUIRE(!survives(blob.substr(0, size)));
  int refused = 0;
  for (size_t at = 0; at < blob.size(); ++at) {
    std::string damaged = blob;
    damaged[at] = static_cast<char>(damaged[at] ^ (at % 3 == 0 ? 0xFF : 1 << at % 8));
    refused += !survives(damaged);
  }
  CHECK(refused > 100);
}

TEST_CASE("A stream holds a character back until it is whole") {
  const Packed packed;
  TextStream stream(packed.tokenizer);
  CHECK(stream.push(0xE4).empty());
  CHECK(stream.push(0xBD).empty());
  CHECK(stream.push(0xA0) == "你");
  CHECK(stream.push(0xE4).empty());
  CHECK(stream.push(264) == "\uFFFDab");
  CHECK(stream.push(0xF0).empty());
  CHECK(stream.finish() == "\uFFFD");
}

TEST_CASE("Pieces are valid whatever the tokens") {
  const Packed packed;
  TextStream stream(packed.tokenizer);
  std::mt19937 random(1);
  for (int i = 0; i < 20'000; ++i)
    REQUIRE(findInvalidUtf8(stream.push(random() % 280)) == std::string_view::npos);
}

TEST_CASE("Decoding drops special tokens, unknown ids and the encoder's space") {
  TokenizerSpec spec = smallSpec();
  spec.decoder.leadingSpaces = 1;
  const Packed packed(spec);
  const std::vector<Token> tokens = {256, 272, -1, 265, 1 << 30, 265};
  CHECK(decode(packed.tokenizer, tokens) == "ab ab");
  CHECK(decode(packed.tokenizer, tokens, {.continuation = true}) == " ab ab");
  CHECK(decode(packed.tokenizer, tokens, {.skipSpecial = false}) == "<s> ab ab");
}

TEST_CASE("A stop filter holds back only what may become a stop string") {
  StopFilter filter({"END", "éé"});
  CHECK(filter.push("an E") == "an ");
  CHECK(filter.push("Nd é") == "ENd ");
  CHECK(filter.push("è E") == "éè ");
  SECTION("at the end of the text") { CHECK(filter.finish() == "E"); }
  SECTION("at a stop") {
    CHECK(filter.push("END more") == "E");
    CHECK(filter.stopped());
    CHECK(filter.push("x").empty());
    CHECK(filter.finish().empty());
  }
  CHECK_THROWS_WITH(StopFilter({""}), Contains("empty"));
  CHECK_THROWS_WITH(StopFilter({"\xC3"}), Contains("UTF-8"));
}

TEST_CASE("A stop filter's output does not depend on the pieces") {
  std::mt19937 random(2);
  const auto randomText = [&](size_t size) {
    std::string text(size, ' ');
    std::ranges::generate(text, [&] { return "ab"[random() % 2]; });
    return text;
  };
  for (int trial = 0; trial < 2000; ++trial) {
    const std::vector<std::string> stops = {randomText(6), randomText(1 + random() % 6)};
    const std::string text = randomText(30);
    const std::string expected = [&] {
      for (size_t end = 1; end <= text.size(); ++end)
        for (const std::string &stop : stops)
          if (text.substr(0, end).ends_with(stop))
            return text.substr(0, end - stop.size());
      return std::string(text);
    }();

    StopFilter filter(stops);
    std::string passed;
    for (size_t at = 0, size = 0; at < text.size(); at += size) {
      size = random() % 5;
      passed += filter.push(text.substr(at, size));
    }
    passed += filter.finish();
    REQUIRE(passed == expected);
    REQUIRE(filter.stopped() == (expected != text));
  }
}
