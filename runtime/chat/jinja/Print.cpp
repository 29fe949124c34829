#include "runtime/chat/jinja/Print.h"

#include "runtime/support/Fail.h"

#include <fmt/format.h>

#include <cmath>
#include <cstdio>

namespace rlx::jinja {
namespace {

constexpr size_t npos = std::string_view::npos;

/// Appends `text` between quotes. `escape` gives what stands for a character, or nothing.
template <class Escape>
void appendEscaped(Text &out, const Text &text, std::string_view quote, Escape escape) {
  out.append(quote);
  size_t done = 0;
  forEachCharacter(text.view(), [&](Character c) {
    const std::string escaped = c.code == quote[0] ? "\\" + std::string(quote)
                                : c.code == '\\'   ? "\\\\"
                                : c.code == '\n'   ? "\\n"
                                : c.code == '\r'   ? "\\r"
                                : c.code == '\t'   ? "\\t"
                                                   : escape(c.code);
    if (escaped.empty())
      return;
    out.append(text.sub(done, c.begin));
    out.append(escaped, text.isQuoted(c.begin));
    done = c.end;
  });
  out.append(text.from(done));
  out.append(quote);
}

std::string escapeForRepr(int32_t code) {
  if (isPrintable(code))
    return {};
  return code < 0x100     ? fmt::format("\\x{:02x}", code)
         : code < 0x10000 ? fmt::format("\\u{:04x}", code)
                          : fmt::format("\\U{:08x}", code);
}

void appendRepr(Text &out, const Value &value) {
  const Heap::Level level;
  if (const auto *text = value.as<Text>()) {
    const bool useDouble = find(text->view(), "'") != npos && find(text->view(), "\"") == npos;
    appendEscaped(out, *text, useDouble ? "\"" : "'", escapeForRepr);
  } else if (const auto *list = value.as<List>()) {
    const bool isTuple = list->kind == List::Kind::Tuple;
    out.append(isTuple ? "(" : "[");
    for (const Value &item : list->items) {
      out.append(&item == list->items.begin() ? "" : ", ");
      appendRepr(out, item);
    }
    out.append(!isTuple ? "]" : list->items.size() == 1 ? ",)" : ")");
  } else if (const auto *dict = value.as<Dict>()) {
    out.append("{");
    for (const Entry &entry : dict->entries) {
      out.append(&entry == dict->entries.begin() ? "" : ", ");
      appendRepr(out, entry.key);
      out.append(": ");
      appendRepr(out, entry.value);
    }
    out.append("}");
  } else if (value.is<bool>()) {
    out.append(value.truth() ? "True" : "False");
  } else if (value.is<int64_t>()) {
    out.append(std::to_string(value.integer()));
  } else if (value.is<double>()) {
    const std::string digits =
        std::isnan(value.number()) ? "nan" : fmt::format("{}", value.number());
    out.append(digits);
    out.append(digits.find_first_not_of("-0123456789") == npos ? ".0" : "");
  } else if (value.object()) {
    out.append(fmt::format("<{}>", value.typeName()));
  } else {
    out.append(value.typeName());
  }
}

struct JsonWriter {
  bool asciiOnly = false;
  bool sortKeys = false;
  std::optional<Text> indent;
  Text comma;
  Text colon;
  Text out;

  std::string escape(int32_t code) const {
    if (code == '\b' || code == '\f')
      return code == '\b' ? "\\b" : "\\f";
    if (code >= ' ' && (!asciiOnly || code <= '~'))
      return {};
    if (code < 0x10000)
      return fmt::format("\\u{:04x}", code);
    return escape(0xD800 + ((code - 0x10000) >> 10)) + escape(0xDC00 + (code & 0x3FF));
  }

  static Text scalar(const Value &value) {
    if (value.is<None>())
      return Text("null");
    if (value.is<bool>())
      return Text(value.truth() ? "true" : "false");
    if (!value.isNumber())
      value.failExpected("a value that JSON can hold");
    if (std::isfinite(value.number()))
      return toRepr(value);
    return Text(std::isnan(value.number()) ? "NaN" : value.number() > 0 ? "Infinity" : "-Infinity");
  }

  void breakLine(int depth) {
    if (!indent)
      return;
    out.append("\n");
    for (int i = 0; i < depth; ++i)
      out.append(*indent);
  }

  /// The items of a dict are its pairs.
  void writeItems(Slice<Value> items, bool isDict, int depth) {
    out.append(isDict ? "{" : "[");
    for (const Value &item : items) {
      if (&item != items.begin())
        out.append(comma);
      breakLine(depth + 1);
      if (isDict) {
        const Value &key = item.items()[0];
        write(key.is<Text>() ? key : scalar(key), depth);
        out.append(colon);
      }
      write(isDict ? item.items()[1] : item, depth + 1);
    }
    if (!items.empty())
      breakLine(depth);
    out.append(isDict ? "}" : "]");
  }

  void write(const Value &value, int depth) {
    const Heap::Level level;
    if (const auto *text = value.as<Text>()) {
      appendEscaped(out, *text, "\"", [&](int32_t code) { return escape(code); });
    } else if (const auto *dict = value.as<Dict>()) {
      const Slice<Value> pairs = pairsOf(*dict);
      writeItems(sortKeys ? sorted(pairs, pairs, false) : pairs, true, depth);
    } else if (value.is<List>()) {
      writeItems(value.items(), false, depth);
    } else {
      out.append(scalar(value));
    }
  }
};

/// Flags, a width and a precision that are too short to ask for much memory.
void checkNumberFormat(std::string_view format) {
  if (format.size() > 6)
    fail("the format '{}' is not supported", format.substr(0, 20));
}

std::string printNumber(std::string_view flags, char kind, const Value &value) {
  checkNumberFormat(flags);
  const auto print = [&](const char *size, auto number) {
    const std::string format = fmt::format("%{}{}{}", flags, size, kind);
    std::string digits(std::max(0, std::snprintf(nullptr, 0, format.c_str(), number)), '\0');
    std::snprintf(digits.data(), digits.size() + 1, format.c_str(), number);
    return digits;
  };
  if (std::string_view("feEgG").find(kind) != npos)
    return print("", value.number());
  if (std::string_view("dixX").find(kind) == npos)
    fail("the format '%{}{}' is not supported", flags, kind);
  return print("ll", static_cast<long long>(truncateToInteger(value)));
}

/// What stands between the braces: a name or a number, then "!r" or a format after a colon.
Text formatField(std::string_view field, const Arguments &arguments, size_t &nextIndex) {
  const std::string_view name = field.substr(0, field.find_first_of("!:"));
  const std::string_view format = field.substr(name.size());
  const Value *value = arguments.named.find(name);
  if (name.size() <= 2 && name.find_first_not_of("0123456789") == npos) {
    const size_t index = name.empty() ? nextIndex++ : std::stoul(std::string(name));
    value = index < arguments.positional.size() ? &arguments.positional[index] : nullptr;
  }
  if (!value)
    fail("format() has no argument for '{{{}}}'", field.substr(0, 100));
  if (format.empty() || format == "!s" || format == "!r")
    return format == "!r" ? toRepr(*value) : toText(*value);
  checkNumberFormat(format.substr(1));
  const std::string pattern = fmt::format("{{{}}}", format);
  try {
    if (value->is<Text>())
      return Text(fmt::format(fmt::runtime(pattern), value->text().view()),
                  value->text().anyQuoted());
    return Text(value->is<double>() || format.ends_with('f')
                    ? fmt::format(fmt::runtime(pattern), value->number())
                    : fmt::format(fmt::runtime(pattern), value->integer()));
  } catch (const fmt::format_error &) {
    fail("the format '{}' is not supported for {}", pattern, value->typeName());
  }
}

} // namespace

Text toRepr(const Value &value) {
  Text out;
  appendRepr(out, value);
  return out;
}

Text toText(const Value &value) {
  if (value.is<Undefined>())
    return {};
  return value.is<Text>() ? value.text() : toRepr(value);
}

Value toJson(const Value &value, const Arguments &arguments) {
  const auto [asciiOnly, indent, separators, sortKeys] =
      arguments.bind("ensure_ascii", "indent", "separators", "sort_keys");
  JsonWriter writer{asciiOnly.truthOr(false), sortKeys.truthOr(false)};
  if (indent)
    writer.indent = indent->is<Text>() ? indent->text() : repeat(Text(" "), indent->integer());
  if (separators && separators->length() != 2)
    separators->failExpected("two separators");
  writer.comma = separators ? separators->items()[0].text() : Text(indent ? "," : ", ");
  writer.colon = separators ? separators->items()[1].text() : Text(": ");
  writer.write(value, 0);
  return writer.out;
}

Text formatPercent(const Text &pattern, const Value &values) {
  const bool isTuple = values.is<List>() && values.as<List>()->kind == List::Kind::Tuple;
  const Slice<Value> positional = isTuple ? values.items() : Slice<Value>{values};
  const std::string_view view = pattern.view();
  Text out;
  size_t done = 0;
  size_t used = 0;
  for (size_t at = find(view, "%"); at != npos; at = find(view, "%", done)) {
    out.append(pattern.sub(done, at++));
    const Value *value = nullptr;
    if (const size_t close = view.substr(at).starts_with('(') ? find(view, ")", at) : npos;
        close != npos && values.is<Dict>()) {
      value = values.as<Dict>()->find(view.substr(at + 1, close - at - 1));
      at = close + 1;
    } else if (view.substr(at).starts_with('%')) {
      out.append(pattern.sub(at, at + 1));
      done = at + 1;
      continue;
    } else if (used < positional.size()) {
      value = &positional[used++];
    }
    const size_t kind = view.find_first_not_of("-+ #.0123456789", at);
    if (!value || kind == npos)
      fail("a % format is incomplete, or has no value");
    if (kind == at && (view[kind] == 's' || view[kind] == 'r'))
      out.append(view[kind] == 's' ? toText(*value) : toRepr(*value));
    else
      out.append(printNumber(view.substr(at, kind - at), view[kind], *value));
    done = kind + 1;
  }
  const bool mayBeUnused = values.is<Dict>() || values.is<Undefined>() || values.is<List>();
  if (used < positional.size() && (isTuple || !mayBeUnused))
    fail("a % format has more values than places");
  out.append(pattern.from(done));
  return out;
}

Value formatBraces(const Value &pattern, const Arguments &arguments) {
  const Text &text = pattern.text();
  const std::string_view view = text.view();
  Heap::spend(view.size());
  Text out;
  size_t done = 0;
  size_t nextIndex = 0;
  for (size_t at = view.find_first_of("{}"); at != npos; at = view.find_first_of("{}", done)) {
    const bool doubled = view.substr(at + 1).starts_with(view[at]);
    out.append(text.sub(done, at + doubled));
    const size_t end = doubled ? at + 1 : view.find_first_of("{}", at + 1);
    if (!doubled && (end == npos || view[at] != '{' || view[end] != '}'))
      fail("format() found a brace without its partner");
    if (!doubled)
      out.append(formatField(view.substr(at + 1, end - at - 1), arguments, nextIndex));
    done = end + 1;
  }
  out.append(text.from(done));
  return out;
}

} // namespace rlx::jinja
