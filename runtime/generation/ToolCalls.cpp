#include "runtime/generation/ToolCalls.h"

#include "runtime/schema/Grammar.h"
#include "runtime/support/Fail.h"
#include "runtime/support/Json.h"

namespace rlx {
namespace {

constexpr size_t kMostTools = 512;
constexpr size_t kLongestName = 128;

bool isSpace(char byte) { return byte == ' ' || (byte >= '\t' && byte <= '\r'); }
bool isMarker(char byte) { return static_cast<uint8_t>(byte) >= schema::kFirstMarker; }

bool isName(std::string_view name) {
  return !name.empty() && name.size() <= kLongestName && std::ranges::all_of(name, [](uint8_t c) {
    return c < 128 && (std::isalnum(c) || c == '_' || c == '-' || c == '.');
  });
}

bool offers(const std::vector<Tool> &tools, std::string_view name) {
  return std::ranges::find(tools, name, &Tool::name) != tools.end();
}

} // namespace

std::vector<Tool> readTools(const ToolOptions &options) {
  OrderedJson list = options.offered.empty()
                         ? OrderedJson::array()
                         : parseJson<OrderedJson>(options.offered, "the list of tools");
  if (!list.is_array() || list.size() > kMostTools)
    fail("the tools must be a list of at most {}", kMostTools);
  std::vector<Tool> tools;
  for (OrderedJson &entry : list) {
    if (!entry.is_object() || entry["type"] != "function" || !entry["function"].is_object())
      fail(R"(tools[{}] must be an object with "type": "function" and a "function")", tools.size());
    OrderedJson &function = entry["function"];
    const std::string name = function["name"].is_string() ? function["name"] : "";
    if (!isName(name) || offers(tools, name))
      fail("tools[{}] needs a name of its own, of at most {} letters, digits, '_', '-' and '.'",
           tools.size(), kLongestName);
    const OrderedJson strict = function["strict"];
    const OrderedJson &parameters = function["parameters"];
    if (!(parameters.is_null() || parameters.is_object()) ||
        !(strict.is_null() || strict.is_boolean()))
      fail(R"(the tool {} needs an object as its "parameters", and true or false as "strict")",
           name);
    tools.push_back(
        {name, parameters.is_null() ? R"({"additionalProperties": false})" : parameters.dump(),
         strict == true});
  }
  if (options.choice == ToolChoice::Required && tools.empty())
    fail("a tool call is required, but no tool is offered");
  if (options.choice == ToolChoice::Named && !offers(tools, options.name))
    fail("the chosen tool is not among those that are offered");
  return tools;
}

std::string_view ToolCallParser::push(std::string_view piece) {
  text_.clear();
  unread_ += piece;
  findMarkers(/*atEnd=*/false);
  return text_;
}

std::string_view ToolCallParser::finish() {
  text_.clear();
  findMarkers(/*atEnd=*/true);
  if (stage_ == Stage::Head || !followsCall_)
    text_ += held_;
  return text_;
}

void ToolCallParser::findMarkers(bool atEnd) {
  std::string_view rest = unread_;
  while (!rest.empty() && !isFull()) {
    char byte = rest[0];
    size_t length = 1;
    for (const char candidate : {ToolFormat::kOpen, ToolFormat::kClose, ToolFormat::kQuote}) {
      const auto &[text, token] = format_.marker(candidate);
      if (text.empty() || token >= 0)
        continue;
      if (rest.starts_with(text)) {
        byte = candidate;
        length = text.size();
      } else if (!atEnd && text.starts_with(rest)) {
        length = 0;
      }
    }
    if (length == 0)
      break;
    take(byte);
    rest.remove_prefix(length);
  }
  unread_.erase(0, unread_.size() - rest.size());
}

std::string ToolCallParser::spell(char byte) const {
  return isMarker(byte) ? format_.marker(byte).text : std::string{byte};
}

void ToolCallParser::take(char byte) {
  if (stage_ == Stage::Text)
    return takeText(byte);
  if (stage_ == Stage::Arguments)
    return takeArguments(byte);
  if (stage_ == Stage::Tail)
    return takeTail(byte);
  if (byte == ToolFormat::kOpen && !closer_) {
    giveUp();
    return takeText(byte);
  }
  held_ += spell(byte);
  if (format_.style == Style::Compact)
    takeCompactHead(byte);
  else
    takeJsonHead(byte);
}

void ToolCallParser::takeText(char byte) {
  const bool mayBeBare = format_.style == Style::Bare && !hasText_;
  if (byte == ToolFormat::kOpen || (mayBeBare && byte == '{')) {
    stage_ = Stage::Head;
    head_.clear();
    brackets_.clear();
    closer_ = 0;
    escaped_ = false;
    if (byte == '{')
      take(byte);
    else
      held_ += spell(byte);
  } else if (isSpace(byte) || (mayBeBare && followsCall_ && (byte == ';' || byte == ','))) {
    held_ += byte;
  } else {
    if (followsCall_ && !hasText_)
      held_.clear();
    held_ += spell(byte);
    giveUp();
  }
}

void ToolCallParser::giveUp() {
  text_ += held_;
  held_.clear();
  stage_ = Stage::Text;
  hasText_ = true;
  followsCall_ = false;
}

void ToolCallParser::openArguments() {
  held_.clear();
  brackets_.clear();
  stage_ = Stage::Arguments;
  followsCall_ = true;
  owesBrace_ = format_.style != Style::Compact;
  takeArguments('{');
}

void ToolCallParser::takeCompactHead(char byte) {
  constexpr std::string_view kCall = "call:";
  if (isSpace(byte))
    return;
  if (byte == '{' && head_.size() > kCall.size()) {
    calls.push_back({head_.substr(kCall.size())});
    return openArguments();
  }
  head_ += byte;
  if (!kCall.starts_with(head_) &&
      !(head_.starts_with(kCall) && isName(head_.substr(kCall.size()))))
    giveUp();
}

bool ToolCallParser::scan(char byte) {
  if (closer_) {
    if (!std::exchange(escaped_, !escaped_ && byte == '\\') && byte == '"')
      closer_ = 0;
    return false;
  }
  if (byte == '"')
    closer_ = byte;
  else if (byte == '{' || byte == '[')
    brackets_ += byte;
  else if ((byte == '}' || byte == ']') && !brackets_.empty())
    brackets_.pop_back();
  return true;
}

void ToolCallParser::takeJsonHead(char byte) {
  const bool isOutside = scan(byte);
  if (isOutside && isSpace(byte))
    return;
  head_ += spell(byte);
  // Any other object is let through at its first key, so that an answer in JSON streams.
  constexpr std::string_view kStarts[] = {R"({"name":)", R"({"type":"function")",
                                          R"({"arguments":)", R"({"parameters":)"};
  const auto fits = [&](std::string_view start) {
    return start.starts_with(head_) || head_.starts_with(start);
  };
  if (std::ranges::none_of(kStarts, fits) || (isOutside && isMarker(byte)) ||
      brackets_.size() > kMaxJsonDepth)
    return giveUp();
  const bool opens = head_.ends_with(R"("arguments":{)") || head_.ends_with(R"("parameters":{)");
  if (isOutside && opens && brackets_.size() == 2 && announce(head_ + "}}", /*isWhole=*/false))
    return openArguments();
  if (!brackets_.empty())
    return;
  if (!announce(head_, /*isWhole=*/true))
    return giveUp();
  held_.clear();
  followsCall_ = true;
  owesBrace_ = false;
  stage_ = format_.style == Style::Bare ? Stage::Text : Stage::Tail;
}

bool ToolCallParser::announce(const std::string &json, bool isWhole) {
  OrderedJson call = OrderedJson::parse(json, nullptr, /*allow_exceptions=*/false);
  if (!call.is_object() || !call["name"].is_string())
    return false;
  const std::string name = call["name"];
  const OrderedJson given = call[call.contains("arguments") ? "arguments" : "parameters"];
  for (const char *key : {"name", "type", "arguments", "parameters"})
    call.erase(key);
  // Without a marker, only the name tells a call from an answer in JSON.
  if (!call.empty() || !(format_.style == Style::Bare ? offers(tools_, name) : isName(name)))
    return false;
  const std::string arguments = given.is_string() ? given.get<std::string>()
                                : given.is_null() ? "{}"
                                                  : given.dump();
  if (!arguments.starts_with('{'))
    return false;
  calls.push_back({name, isWhole ? arguments : ""});
  return true;
}

void ToolCallParser::takeArguments(char byte) {
  std::string &json = calls.back().arguments;
  if (closer_ == ToolFormat::kQuote || (closer_ == ':' && !isMarker(byte))) {
    if (byte == closer_)
      json += std::exchange(closer_, 0) == ':' ? "\":" : "\"";
    else
      for (const char part : spell(byte))
        json += schema::escape(part);
    return;
  }
  if (closer_ != '"' && (byte == ToolFormat::kOpen || byte == ToolFormat::kClose)) {
    stage_ = Stage::Tail;
    return takeTail(byte);
  }
  if (format_.style == Style::Compact && closer_ != '"') {
    if (isSpace(byte))
      return;
    const bool isKey =
        std::exchange(expectsKey_, byte == '{' || (byte == ',' && brackets_.ends_with('{')));
    if (byte == ToolFormat::kQuote || (isKey && byte != '"' && byte != '}' && byte != '{')) {
      json += '"';
      closer_ = byte == ToolFormat::kQuote ? byte : ':';
      if (closer_ == ':')
        takeArguments(byte);
      return;
    }
  }
  scan(byte);
  json += spell(byte);
  if (brackets_.empty())
    stage_ = Stage::Tail;
}

void ToolCallParser::takeTail(char byte) {
  if (isSpace(byte))
    return;
  const bool isBrace = byte == '}' && std::exchange(owesBrace_, false);
  if (!isBrace || format_.style == Style::Bare)
    stage_ = Stage::Text;
  if (!isBrace && byte != ToolFormat::kClose && !isFull())
    takeText(byte);
}

} // namespace rlx
