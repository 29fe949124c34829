#include "runtime/generation/Constraint.h"

#include "runtime/schema/Schema.h"
#include "runtime/support/Fail.h"

#include <algorithm>

namespace rlx {
namespace {

using schema::Grammar;
using schema::Language;
using schema::Node;
using Style = ToolFormat::Style;

std::string bytesOf(const ToolFormat &format, char marker) {
  return format.marker(marker).token < 0 ? format.marker(marker).text : std::string{marker};
}

/// Text in which no call starts.
Node textRule(Grammar &grammar, const ToolFormat &format) {
  const Node any = grammar.characters(0, SIZE_MAX, Grammar::Escapes::None);
  if (format.style == Style::Bare) {
    const Node rule = grammar.add();
    grammar.skip(grammar.call(rule, grammar.rule(R"(\s{0,8}[^{\s])")), any);
    return rule;
  }
  const auto &[open, token] = format.marker(ToolFormat::kOpen);
  if (token >= 0)
    return any;
  std::string pattern;
  for (const char byte : open)
    pattern += fmt::format("\\x{:02x}", int{byte});
  return grammar.rule(Language::search(pattern, grammar.budget).complement(grammar.budget));
}

/// One call, laid out as the template writes it.
Node callRule(Grammar &grammar, const ToolFormat &format, const std::vector<Tool> &tools,
              const ToolOptions &options, std::vector<std::pair<Node, std::string>> &schemas) {
  const Node rule = grammar.add();
  const Node opened = grammar.bytes(rule, bytesOf(format, ToolFormat::kOpen));
  if (format.style == Style::Bare)
    grammar.skip(rule, opened);
  const std::string close = bytesOf(format, ToolFormat::kClose);
  const schema::Notation notation{bytesOf(format, ToolFormat::kQuote), /*onlyObjects=*/true};
  for (const Tool &tool : tools) {
    if (options.choice == ToolChoice::Named && tool.name != options.name)
      continue;
    const std::string name = "the schema of the tool " + tool.name;
    const bool isEnforced = tool.strict || options.choice != ToolChoice::Auto;
    const Node arguments =
        compileSchema(grammar, isEnforced ? tool.parameters : "{}", name, notation);
    schemas.emplace_back(arguments, name);
    const auto around = [&](const std::string &before, const std::string &after) {
      grammar.bytes(grammar.call(grammar.bytes(opened, before), arguments), after, Grammar::kEnd);
    };
    if (format.style == Style::Compact)
      around("call:" + tool.name, close);
    else if (format.style == Style::Tagged)
      around("\n{\"name\": \"" + tool.name + R"(", "arguments": )", "}\n" + close);
    else
      around(R"({"name": ")" + tool.name + R"(", "parameters": )", "}");
  }
  return rule;
}

} // namespace

schema::TokenIndex indexTokens(const Tokenizer &tokenizer, const TextSettings &settings) {
  std::vector<std::string_view> tokens(tokenizer.size());
  for (Token token = 0; token < tokenizer.size(); ++token) {
    const std::string_view bytes = tokenizer.bytes(token);
    const bool isControl = tokenizer.isSpecial(token) || settings.stopTokens.contains(token) ||
                           (settings.thinking && (token == settings.thinking->open ||
                                                  token == settings.thinking->close));
    if (settings.tools)
      tokens[token] = settings.tools->byteOf(token);
    if (tokens[token].empty() && !isControl &&
        std::ranges::all_of(bytes, [](uint8_t byte) { return byte < schema::kFirstMarker; }))
      tokens[token] = bytes;
  }
  return schema::TokenIndex(std::move(tokens));
}

std::optional<Grammar> answerGrammar(const GenerateOptions &options, const std::vector<Tool> &tools,
                                     const TextSettings &settings) {
  const ToolChoice choice = options.tools.choice;
  const bool mustCall = choice == ToolChoice::Required || choice == ToolChoice::Named;
  const bool mayCall = !tools.empty() && choice != ToolChoice::None;
  // A diffusion model cannot be kept from calling, so there its calls stay text.
  const bool mustNotCall = !tools.empty() && !mayCall && !settings.maskToken;
  if (!options.jsonSchema && !mustCall && !mustNotCall &&
      !(mayCall && std::ranges::any_of(tools, &Tool::strict)))
    return std::nullopt;

  Grammar grammar;
  std::vector<std::pair<Node, std::string>> schemas;
  // Thinking ends with line ends, and some tokenizers start a text with a space.
  const Node start = grammar.call(Grammar::kStart, grammar.rule(R"( ?|\n\n?)"));
  Node beforeCalls = start;
  if (options.jsonSchema) {
    const std::string name = "the JSON schema";
    schemas.emplace_back(compileSchema(grammar, *options.jsonSchema, name), name);
    if (!mustCall)
      grammar.call(start, schemas[0].first, Grammar::kEnd);
  } else if (!mustCall) {
    const Node afterText = grammar.call(Grammar::kStart, textRule(grammar, *settings.tools));
    grammar.skip(afterText, Grammar::kEnd);
    if (settings.tools->style != Style::Bare)
      beforeCalls = afterText;
  }
  if (mayCall) {
    const Style style = settings.tools->style;
    const Node call = callRule(grammar, *settings.tools, tools, options.tools, schemas);
    const Node called = grammar.call(beforeCalls, call);
    grammar.skip(called, Grammar::kEnd);
    const char *between = style == Style::Compact ? "" : style == Style::Tagged ? "\n" : "; ";
    grammar.call(grammar.bytes(called, between), call, called);
  }
  grammar.trim();
  for (const auto &[rule, name] : schemas)
    if (grammar.isEmpty(rule))
      fail("no value is valid under {}", name);
  return grammar;
}

Constraint::Constraint(Grammar grammar, const schema::TokenIndex &index,
                       const TextSettings &settings, const ThinkingFilter *thinking)
    : matcher_(std::move(grammar), index), index_(index), settings_(settings) {
  if (thinking)
    stage_ = thinking->isOpen() ? Stage::Thinking : Stage::MayThink;
}

void Constraint::apply(std::span<float> logits) {
  if (stage_ == Stage::Thinking)
    mask_.assign((index_.size() + 63) / 64, ~uint64_t{0});
  else
    mask_ = matcher_.allowed();
  if (stage_ == Stage::MayThink)
    schema::setBit(mask_, settings_.thinking->open);
  for (const size_t token : settings_.stopTokens)
    if (token < index_.size())
      schema::setBit(mask_, token, stage_ != Stage::Thinking && matcher_.isComplete());
  if (std::ranges::all_of(mask_, std::logical_not()))
    fail("the model's vocabulary has no token for what the schema needs next");
  schema::applyMask(mask_, logits);
}

void Constraint::add(Token token) {
  if (stage_ == Stage::Thinking) {
    if (token == settings_.thinking->close)
      stage_ = Stage::Answer;
  } else if (stage_ == Stage::MayThink && token == settings_.thinking->open) {
    stage_ = Stage::Thinking;
  } else {
    stage_ = Stage::Answer;
    if (index_[token].empty() || !matcher_.advance(index_[token]))
      fail("the token {} was chosen, though the schema does not allow it there", token);
  }
}

} // namespace rlx
