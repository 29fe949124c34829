// Jinja's filters: `value | name(arguments)`.

#include "runtime/chat/jinja/Builtins.h"
#include "runtime/chat/jinja/Operators.h"
#include "runtime/chat/jinja/Print.h"
#include "runtime/support/Fail.h"

#include <charconv>
#include <cmath>

namespace rlx::jinja {
namespace {

List generator(Slice<Value> items) { return {items, List::Kind::Generator}; }

template <class T, class... Base> std::optional<T> parseNumber(const Value &value, Base... base) {
  if (!value.is<Text>())
    return {};
  std::string_view digits = strip(value.text().view());
  Heap::spendOnBytes(digits.size());
  digits.remove_prefix(digits.starts_with('+'));
  T number{};
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), number, base...);
  return error == std::errc() && end == digits.end() ? std::optional(number) : std::nullopt;
}

/// Follows a path such as "function.name" or "0".
Value follow(Value item, const Value &path) {
  if (!path.is<Text>())
    return getItem(item, path);
  for (const Text &part : split(path.text(), ".", -1, Side::Left)) {
    const std::optional<int64_t> index = parseNumber<int64_t>(part);
    item = getItem(item, index ? Value(*index) : part);
  }
  return item;
}

/// The attribute of each item, or the item itself, in lower case unless `keepCase`.
Slice<Value> keysOf(Slice<Value> items, const Parameter &attribute, bool keepCase) {
  Slice<Value> keys;
  for (const Value &item : items) {
    const Value key = attribute ? follow(item, *attribute) : item;
    keys.push(key.is<Text>() && !keepCase ? changeCase(key.text(), Case::Lower) : key);
  }
  return keys;
}

Arguments after(const Arguments &arguments, size_t count) {
  return {{arguments.positional.begin() + count, arguments.positional.end()}, arguments.named};
}

/// Jinja's `map` and `select` take any false value, None too, for an empty list.
Slice<Value> itemsIfTrue(const Value &value) {
  return value.truth() ? value.items() : Slice<Value>();
}

Value map(const Value &value, const Arguments &arguments) {
  Slice<Value> mapped;
  for (const Value &item : itemsIfTrue(value)) {
    if (arguments.positional.empty()) {
      const auto [attribute, fallback] = arguments.bind("attribute", "default");
      const Value found = follow(item, *attribute);
      mapped.push(found.is<Undefined>() && fallback ? *fallback : found);
    } else {
      mapped.push(applyFilter(arguments.positional[0].text().view(), item, after(arguments, 1)));
    }
  }
  return generator(mapped);
}

template <bool keep, bool byAttribute>
Value select(const Value &value, const Arguments &arguments) {
  const std::vector<Value> &given = arguments.positional;
  constexpr size_t kTestAt = byAttribute ? 1 : 0;
  if (byAttribute && given.empty())
    fail("the name of an attribute is missing");
  Slice<Value> kept;
  for (const Value &item : itemsIfTrue(value)) {
    Heap::spend(1);
    const Value subject = byAttribute ? follow(item, given[0]) : item;
    const bool passes = given.size() == kTestAt ? subject.truth()
                                                : applyTest(given[kTestAt].text().view(), subject,
                                                            after(arguments, kTestAt + 1));
    if (passes == keep)
      kept.push(item);
  }
  return generator(kept);
}

Value sort(const Value &value, const Arguments &arguments) {
  const auto [reverse, keepCase, attribute] =
      arguments.bind("reverse", "case_sensitive", "attribute");
  const Slice<Value> items = value.items();
  const Slice<Value> keys = keysOf(items, attribute, keepCase.truthOr(false));
  // Within lists, keys that are equal need have no order.
  for (Value &key : keys)
    key = List{{key}};
  return List{sorted(items, keys, reverse.truthOr(false))};
}

Value dictsort(const Value &value, const Arguments &arguments) {
  const auto [keepCase, by, reverse] = arguments.bind("case_sensitive", "by", "reverse");
  if (!value.is<Dict>())
    value.failExpected("a dict");
  const Slice<Value> pairs = pairsOf(*value.as<Dict>());
  const Value column = int64_t{by.optionalText() == "value"};
  const Slice<Value> keys = keysOf(pairs, {"by", &column}, keepCase.truthOr(false));
  return List{sorted(pairs, keys, reverse.truthOr(false))};
}

Value unique(const Value &value, const Arguments &arguments) {
  const auto [keepCase, attribute] = arguments.bind("case_sensitive", "attribute");
  const Slice<Value> items = value.items();
  const Slice<Value> keys = keysOf(items, attribute, keepCase.truthOr(false));
  Dict seen;
  Slice<Value> kept;
  for (size_t i = 0; i < items.size(); ++i) {
    seen.set(keys[i], None{});
    if (seen.entries.size() > kept.size())
      kept.push(items[i]);
  }
  return generator(kept);
}

template <bool greatest> Value extreme(const Value &value, const Arguments &arguments) {
  const auto [keepCase, attribute] = arguments.bind("case_sensitive", "attribute");
  const Slice<Value> items = value.items();
  const Slice<Value> keys = keysOf(items, attribute, keepCase.truthOr(false));
  return items.empty() ? Value() : sorted(items, keys, greatest)[0];
}

Value sum(const Value &value, const Arguments &arguments) {
  const auto [attribute, start] = arguments.bind("attribute", "start");
  Value total = start ? *start : int64_t{0};
  for (const Value &item : keysOf(value.items(), attribute, true))
    total = applyOperator("+", total, item);
  return total;
}

Value joinFilter(const Value &value, const Arguments &arguments) {
  const auto [separator, attribute] = arguments.bind("d", "attribute");
  const Slice<Value> parts = keysOf(value.items(), attribute, true);
  for (Value &part : parts)
    part = toText(part);
  return join(parts, separator.given() ? toText(*separator) : Text());
}

Value batch(const Value &value, const Arguments &arguments) {
  const auto [count, fill] = arguments.bind("linecount", "fill_with");
  const size_t size = std::max<int64_t>(count->integer(), 1);
  const Slice<Value> items = value.items();
  Slice<Value> rows;
  for (size_t at = 0; at < items.size(); at += size) {
    Slice<Value> row = items.sub(at, std::min(at + size, items.size()));
    while (fill && row.size() < size)
      row.push(*fill);
    rows.push(List{row});
  }
  return generator(rows);
}

Value reverse(const Value &value, const Arguments &) {
  const Value reversed =
      getSlice(value.is<Text>() ? value : List{value.items()}, None{}, None{}, int64_t{-1});
  return value.is<Text>() ? reversed : generator(reversed.items());
}

template <int64_t index> Value itemAt(const Value &value, const Arguments &) {
  return getItem(value.is<Text>() ? value : List{value.items()}, index);
}

Value orDefault(const Value &value, const Arguments &arguments) {
  const auto [fallback, ifFalse] = arguments.bind("default_value", "boolean");
  if (ifFalse.truthOr(false) ? value.truth() : !value.is<Undefined>())
    return value;
  return fallback.given() ? *fallback : Text();
}

Value indent(const Value &value, const Arguments &arguments) {
  const auto [width, first, blank] = arguments.bind("width", "first", "blank");
  const Text margin =
      width && width->is<Text>() ? width->text() : repeat(Text(" "), width.integerOr(4));
  Text whole = value.text();
  whole.append("\n");
  const Slice<Text> lines = splitLines(whole, false);
  Text out = first.truthOr(false) ? margin : Text();
  out.append(lines[0]);
  for (const Text &line : lines.sub(1, lines.size())) {
    out.append("\n");
    if (!line.empty() || blank.truthOr(false))
      out.append(margin);
    out.append(line);
  }
  return out;
}

Value truncate(const Value &value, const Arguments &arguments) {
  const auto [length, killWords, end, leeway] =
      arguments.bind("length", "killwords", "end", "leeway");
  const Value ending = end ? *end : Text("...");
  const int64_t limit = length.integerOr(255);
  if (limit < static_cast<int64_t>(ending.length()))
    fail("truncate() cannot cut to fewer characters than its ending has");
  if (static_cast<int64_t>(value.length()) - limit <= leeway.integerOr(5))
    return value;
  Text kept = getSlice(value, None{}, limit - ending.length(), None{}).text();
  if (!killWords.truthOr(false))
    kept = split(kept, " ", 1, Side::Right)[0];
  return join({kept, ending}, {});
}

Value escape(const Value &value, const Arguments &) {
  constexpr std::pair<std::string_view, std::string_view> kEntities[] = {
      {"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"'", "&#39;"}, {"\"", "&#34;"}};
  Text text = toText(value);
  const bool quoted = text.anyQuoted();
  for (const auto &[character, entity] : kEntities)
    text = replace(text, character, Text(entity, quoted), -1);
  return text;
}

Value toFloat(const Value &value, const Arguments &arguments) {
  const auto [fallback] = arguments.bind("default");
  if (value.isNumber() || value.is<Undefined>())
    return value.number();
  const std::optional<double> number = parseNumber<double>(value);
  return number ? Value(*number) : fallback.given() ? *fallback : 0.0;
}

Value toInt(const Value &value, const Arguments &arguments) {
  const auto [fallback, base] = arguments.bind("default", "base");
  if (value.isNumber() || value.is<Undefined>())
    return truncateToInteger(value);
  const int radix = std::clamp<int64_t>(base.integerOr(10), 2, 36);
  if (const std::optional<int64_t> integer = parseNumber<int64_t>(value, radix))
    return *integer;
  if (const std::optional<double> real = parseNumber<double>(value); real && std::isfinite(*real))
    return truncateToInteger(*real);
  return fallback.given() ? *fallback : int64_t{0};
}

Value round(const Value &value, const Arguments &arguments) {
  const auto [precision, method] = arguments.bind("precision", "method");
  const int digits = std::clamp<int64_t>(precision.integerOr(0), -300, 300);
  const double scale = std::pow(10.0, digits);
  const double scaled = value.number() * scale;
  if (method.optionalText().value_or("common") != "common") // Adding 0 turns -0 into 0.
    return (method.optionalText() == "ceil" ? std::ceil(scaled) : std::floor(scaled)) / scale + 0.0;
  if (digits < 0) {
    const double rounded = std::nearbyint(scaled) * std::pow(10.0, -digits);
    return value.isInteger() ? Value(truncateToInteger(rounded)) : rounded;
  }
  if (value.isInteger())
    return value.integer();
  // Printing rounds the exact binary value, as Python does; scaling it first would not.
  return *parseNumber<double>(Text(fmt::format("{:.{}f}", value.number(), digits)));
}

template <Case wanted> Value caseFilter(const Value &value, const Arguments &) {
  return changeCase(toText(value), wanted);
}

Value string(const Value &value, const Arguments &) { return toText(value); }
Value length(const Value &value, const Arguments &) { return value.length(); }

constexpr NamedBuiltin kFilters[] = {
    {"trim",
     [](const Value &value, const Arguments &arguments) -> Value {
       return strip(toText(value), Side::Both, arguments.bind("chars")[0].optionalText());
     }},
    {"length", length},
    {"count", length},
    {"default", orDefault},
    {"d", orDefault},
    {"tojson", toJson},
    {"string", string},
    {"safe", string},
    {"escape", escape},
    {"e", escape},
    {"lower", caseFilter<Case::Lower>},
    {"upper", caseFilter<Case::Upper>},
    {"capitalize", caseFilter<Case::Capitalized>},
    {"title", caseFilter<Case::TitleWords>},
    {"indent", indent},
    {"truncate", truncate},
    {"replace",
     [](const Value &value, const Arguments &arguments) -> Value {
       const auto [old, replacement, limit] = arguments.bind("old", "new", "count");
       return replace(toText(value), toText(*old).view(), toText(*replacement),
                      limit.integerOr(-1));
     }},
    {"format",
     [](const Value &value, const Arguments &arguments) -> Value {
       return formatPercent(toText(value), arguments.named.entries.empty()
                                               ? Value(arguments.positionalFrom(0))
                                               : arguments.named);
     }},
    {"list", [](const Value &value, const Arguments &) -> Value { return List{value.items()}; }},
    {"items",
     [](const Value &value, const Arguments &) -> Value {
       if (!value.is<Dict>() && !value.is<Undefined>())
         value.failExpected("a dict");
       return generator(value.is<Dict>() ? pairsOf(*value.as<Dict>()) : Slice<Value>());
     }},
    {"first", itemAt<0>},
    {"last", itemAt<-1>},
    {"join", joinFilter},
    {"map", map},
    {"select", select<true, false>},
    {"reject", select<false, false>},
    {"selectattr", select<true, true>},
    {"rejectattr", select<false, true>},
    {"sort", sort},
    {"dictsort", dictsort},
    {"unique", unique},
    {"reverse", reverse},
    {"batch", batch},
    {"min", extreme<false>},
    {"max", extreme<true>},
    {"sum", sum},
    {"int", toInt},
    {"float", toFloat},
    {"round", round},
    {"abs",
     [](const Value &value, const Arguments &) -> Value {
       return applyOperator("*", value, int64_t{std::signbit(value.number()) ? -1 : 1});
     }},
};

} // namespace

Value applyFilter(std::string_view name, const Value &value, const Arguments &arguments) {
  const Heap::Level level;
  const Builtin filter = findBuiltin(kFilters, name);
  if (!filter)
    fail("there is no filter '{}'", name.substr(0, 100));
  Heap::spend(arguments.positional.size());
  return filter(value, arguments);
}

} // namespace rlx::jinja
