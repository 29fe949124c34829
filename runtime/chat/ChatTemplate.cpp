#include "runtime/chat/ChatTemplate.h"

#include "rlx/Chat.h"
#include "runtime/chat/jinja/Evaluator.h"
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

Value quoteMessages(const OrderedJson &messages) {
  const Value list = quote(messages);
  for (const Value &message : list.items()) {
    Dict fields = *message.as<Dict>();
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

} // namespace

MarkedText ChatTemplate::render(std::string_view requestText, std::string_view name) const {
  const Request request(requestText, name);
  const Heap heap;
  int line = 0;
  try {
    Dict variables;
    variables.set(Text("messages"), quoteMessages(request.messages));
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

std::string chatRequest(std::span<const Message> messages, bool addGenerationPrompt) {
  OrderedJson request;
  for (const auto &[role, content] : messages) {
    if (findInvalidUtf8(role) != std::string_view::npos)
      fail("a message's role is not valid UTF-8");
    if (const size_t at = findInvalidUtf8(content); at != std::string_view::npos)
      fail("a message is not valid UTF-8 at byte {}", at);
    request["messages"].push_back({{"role", role}, {"content", content}});
  }
  request["chat_template_kwargs"]["add_generation_prompt"] = addGenerationPrompt;
  return request.dump();
}

} // namespace rlx
