#include "runtime/chat/ChatTemplate.h"

#include "rlx/Chat.h"
#include "runtime/chat/jinja/Evaluator.h"
#include "runtime/media/Kinds.h"
#include "runtime/support/Fail.h"
#include "runtime/support/Json.h"
#include "runtime/text/Utf8.h"

namespace rlx {
namespace {

using namespace jinja;

/// Templates build markers from roles, as in `'<|' + role + '|>'`, so these are not quoted. Any
/// other role is, or "endoftext" would be a way to forge a marker.
constexpr std::string_view kOrdinaryRoles[] = {"system",    "developer", "user",
                                               "assistant", "model",     "tool",
                                               "function",  "ipython",   "observation"};

/// Every string in it, keys too, is quoted.
Value quote(const OrderedJson &json) {
  if (json.is_string())
    return Text(json.get_ref<const std::string &>(), true);
  if (json.is_boolean())
    return json.get<bool>();
  if (json.is_number_integer() && (!json.is_number_unsigned() || json.get<int64_t>() >= 0))
    return json.get<int64_t>();
  if (json.is_number())
    return json.get<double>();
  if (json.is_array()) {
    List list;
    for (const OrderedJson &item : json)
      list.items.push(quote(item));
    return list;
  }
  if (!json.is_object())
    return None{};
  Dict dict;
  for (const auto &[key, value] : json.get_ref<const OrderedJson::object_t &>())
    dict.entries.push({Text(key, true), quote(value)});
  return dict;
}

/// The kind of medium that a content part stands for, by transformers' names and OpenAI's.
std::optional<MediaKind> kindOf(const OrderedJson &part) {
  constexpr std::pair<const char *, MediaKind> kTypes[] = {{"image", MediaKind::Image},
                                                           {"image_url", MediaKind::Image},
                                                           {"audio", MediaKind::Audio},
                                                           {"input_audio", MediaKind::Audio},
                                                           {"video", MediaKind::Video}};
  for (const auto &[type, kind] : kTypes)
    if (part.contains("type") && part["type"] == type)
      return kind;
  return std::nullopt;
}

bool hasParts(const OrderedJson &message) {
  return message.contains("content") && message["content"].is_array();
}

Text joinParts(const OrderedJson &parts, const std::map<MediaKind, std::string> &markers) {
  Text text;
  for (const OrderedJson &part : parts)
    if (const std::optional<MediaKind> kind = kindOf(part); kind && markers.contains(*kind))
      text.append(markers.at(*kind));
    else if (part.contains("text") && part["text"].is_string())
      text.append(part["text"].get_ref<const std::string &>(), true);
  return text;
}

Value quoteMessages(const OrderedJson &messages, const std::map<MediaKind, std::string> &markers) {
  const Value list = quote(messages);
  auto source = messages.begin();
  for (const Value &message : list.items()) {
    Dict fields = *message.as<Dict>();
    if (const OrderedJson &json = *source++; !markers.empty() && hasParts(json))
      fields.set(Text("content"), joinParts(json["content"], markers));
    const std::string_view role = fields.find("role")->text().view();
    if (std::ranges::find(kOrdinaryRoles, role) != std::end(kOrdinaryRoles))
      fields.set(Text("role"), Text(role));
  }
  return list;
}

/// The fields of a request, checked. Those that are absent are null.
struct Request {
  OrderedJson messages;
  OrderedJson tools;
  OrderedJson kwargs;

  Request(std::string_view text, std::string_view name) {
    OrderedJson root = parseJson<OrderedJson>(text, name);
    if (!root.is_object() || !root["messages"].is_array() || root["messages"].empty())
      fail("{} must be an object whose \"messages\" is a list of at least one message", name);
    messages = std::move(root["messages"]);
    tools = std::move(root["tools"]);
    kwargs = std::move(root["chat_template_kwargs"]);
    for (size_t i = 0; i < messages.size(); ++i)
      if (!messages[i].contains("role") || !messages[i]["role"].is_string())
        fail("{}: messages[{}] must be an object whose \"role\" is a string", name, i);
    if (!tools.is_null() && !tools.is_array())
      fail("{}: \"tools\" must be a list", name);
    if (!kwargs.is_null() && !kwargs.is_object())
      fail("{}: \"chat_template_kwargs\" must be an object", name);
    if (kwargs.contains("messages") || kwargs.contains("tools"))
      fail("{}: \"messages\" and \"tools\" do not belong in \"chat_template_kwargs\"", name);
  }
};

/// Templates expect a call's arguments as an object, where OpenAI has the text of one.
void adaptCalls(OrderedJson &calls, const std::string &where) {
  if (!calls.is_array())
    fail("{} must be a list", where);
  for (OrderedJson &call : calls) {
    if (!call.is_object() || !call["function"].is_object() || !call["function"]["name"].is_string())
      fail("{} must hold objects whose \"function\" has a \"name\"", where);
    OrderedJson &arguments = call["function"]["arguments"];
    if (arguments.is_null() || (arguments.is_string() && arguments.get<std::string>().empty()))
      arguments = OrderedJson::object();
    else if (arguments.is_string())
      arguments = parseJson<OrderedJson>(arguments.get<std::string>(), where + ": \"arguments\"");
    if (!arguments.is_object())
      fail("{}: \"arguments\" must be a JSON object", where);
  }
}

void adaptMessage(OrderedJson &message, bool takesParts, const std::string &where) {
  if (message["role"] == "developer")
    message["role"] = "system";
  if (message["tool_calls"].empty())
    message.erase("tool_calls");
  else
    adaptCalls(message["tool_calls"], where + ".tool_calls");
  OrderedJson &content = message["content"];
  const auto isText = [](const OrderedJson &part) {
    return !kindOf(part) && part.contains("text") && part["text"].is_string();
  };
  if (content.is_null() ||
      (content.is_array() && !takesParts && std::ranges::all_of(content, isText))) {
    std::string text;
    for (const OrderedJson &part : content)
      text += part["text"].get_ref<const std::string &>();
    content = std::move(text);
  }
}

/// Gives each call a turn of its own, which its result follows.
OrderedJson separateCalls(OrderedJson messages) {
  const auto idOf = [](const OrderedJson &in, const char *key) {
    return in.value(key, OrderedJson()).dump();
  };
  OrderedJson result = OrderedJson::array();
  for (size_t at = 0; at < messages.size();) {
    OrderedJson message = std::move(messages[at++]);
    if (!message.contains("tool_calls")) {
      result.push_back(std::move(message));
      continue;
    }
    std::multimap<std::string, OrderedJson> results;
    for (; at < messages.size() && messages[at]["role"] == "tool"; ++at)
      results.emplace(idOf(messages[at], "tool_call_id"), messages[at]);
    const OrderedJson calls = std::move(message["tool_calls"]);
    for (const OrderedJson &call : calls) {
      message["tool_calls"] = OrderedJson::array({call});
      result.push_back(std::exchange(message, {{"role", "assistant"}, {"content", ""}}));
      const std::string id = idOf(call, "id");
      if (const auto found = results.lower_bound(id); found != results.end() && found->first == id)
        result.push_back(std::move(results.extract(found).mapped()));
    }
    for (auto &[id, unclaimed] : results)
      result.push_back(std::move(unclaimed));
  }
  return result;
}

} // namespace

MarkedText ChatTemplate::render(std::string_view requestText, std::string_view name) const {
  const Request request(requestText, name);
  const Heap heap;
  int line = 0;
  try {
    Dict variables;
    variables.set(Text("messages"), quoteMessages(request.messages, inlineMarkers));
    variables.set(Text("tools"), quote(request.tools));
    variables.set(Text("documents"), None{});
    variables.set(Text("add_generation_prompt"), true);
    for (const auto &[key, token] : specialTokens)
      variables.set(Text(key), Text(token));
    if (const Value kwargs = quote(request.kwargs); kwargs.is<Dict>())
      for (const Entry &entry : kwargs.as<Dict>()->entries)
        variables.set(entry.key, entry.value);

    line = 1;
    const bool forTools = !request.tools.is_null() && !toolSource.empty();
    const Body body = parse(lex(forTools ? toolSource : source, line), line);
    return evaluate(body, variables, line).marked();
  } catch (const ChatRefused &) {
    throw;
  } catch (const Error &error) {
    if (line == 0)
      fail("{} is too large for a chat template: {}", name, error.what());
    fail("the chat template fails at line {}: {}", line, error.what());
  }
}

std::string chatRequest(std::span<const Message> messages, bool addGenerationPrompt,
                        std::optional<bool> thinking) {
  OrderedJson request;
  for (const Message &message : messages) {
    if (findInvalidUtf8(message.role) != std::string_view::npos)
      fail("a message's role is not valid UTF-8");
    for (const std::string *text : {&message.content, &message.thinking})
      if (const size_t at = findInvalidUtf8(*text); at != std::string_view::npos)
        fail("a message is not valid UTF-8 at byte {}", at);
    OrderedJson parts;
    for (const Medium &medium : message.media)
      parts.push_back({{"type", nameOf(medium.kind())}});
    if (parts.empty())
      parts = message.content;
    else if (!message.content.empty())
      parts.push_back({{"type", "text"}, {"text", message.content}});
    request["messages"].push_back({{"role", message.role}, {"content", parts}});
    if (!message.thinking.empty())
      request["messages"].back()["reasoning_content"] = message.thinking;
  }
  request["chat_template_kwargs"]["add_generation_prompt"] = addGenerationPrompt;
  if (thinking)
    request["chat_template_kwargs"]["enable_thinking"] = *thinking;
  return request.dump();
}

MediaRequest::MediaRequest(std::string_view requestText, std::string_view name,
                           const ChatTemplate &chatTemplate, bool oneCallATurn) {
  Request request(requestText, name);
  usesTools = !request.tools.empty();
  if (!usesTools)
    request.tools = nullptr;
  size_t index = 0;
  for (OrderedJson &message : request.messages) {
    const bool isResult = message["role"] == "tool";
    adaptMessage(message, chatTemplate.takesParts && !isResult,
                 fmt::format("{}: messages[{}]", name, index++));
    usesTools |= isResult || message.contains("tool_calls");
    if (!hasParts(message))
      continue;
    for (OrderedJson &part : message["content"])
      if (const std::optional<MediaKind> kind = kindOf(part))
        part = {{"type", nameOf(kinds.emplace_back(*kind))}};
      else if (part.contains("type") && !part.contains("text"))
        fail("{} has a content part of the type {:.50}, which is not text, image, audio or video",
             name, part["type"].dump(-1, ' ', true));
  }
  if (oneCallATurn)
    request.messages = separateCalls(std::move(request.messages));
  json = OrderedJson{{"messages", std::move(request.messages)},
                     {"tools", std::move(request.tools)},
                     {"chat_template_kwargs", std::move(request.kwargs)}}
             .dump();
}

} // namespace rlx
