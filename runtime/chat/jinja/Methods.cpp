// The methods of Python's str, list and dict that change nothing.

#include "runtime/chat/jinja/Builtins.h"
#include "runtime/chat/jinja/Operators.h"
#include "runtime/chat/jinja/Print.h"
#include "runtime/support/Fail.h"

namespace rlx::jinja {
namespace {

constexpr size_t npos = std::string_view::npos;

List listOf(Slice<Text> texts) {
  List list;
  for (const Text &text : texts)
    list.items.push(text);
  return list;
}

template <Side side> Value stripMethod(const Value &self, const Arguments &arguments) {
  return strip(self.text(), side, arguments.bind("chars")[0].optionalText());
}

template <Side side> Value splitMethod(const Value &self, const Arguments &arguments) {
  const auto [separator, limit] = arguments.bind("sep", "maxsplit");
  return listOf(split(self.text(), separator.optionalText(), limit.integerOr(-1), side));
}

template <Side side> Value partition(const Value &self, const Arguments &arguments) {
  const Text &text = self.text();
  const std::string_view separator = arguments.bind("sep")[0]->text().view();
  const Slice<Text> parts = split(text, separator, 1, side);
  if (parts.size() == 1)
    return side == Side::Left ? tuple({text, Text(), Text()}) : tuple({Text(), Text(), text});
  return tuple({parts[0], text.sub(parts[0].size(), text.size() - parts[1].size()), parts[1]});
}

template <Case wanted> Value caseMethod(const Value &self, const Arguments &arguments) {
  arguments.bind();
  return changeCase(self.text(), wanted);
}

/// The arguments (part, start, end) of a search.
struct Search {
  Value part;
  std::string_view within;
  /// The bytes before `within`.
  size_t offset = 0;

  Search(const Value &self, const Arguments &arguments) : within(self.text().view()) {
    const auto [wanted, start, end] = arguments.bind("sub", "start", "end");
    part = *wanted;
    if (!start && !end)
      return;
    within = getSlice(self, start ? *start : None{}, end ? *end : None{}, None{}).text().view();
    offset = within.data() - self.text().view().data();
  }
};

bool hasAffix(std::string_view text, const Value &affix, Side side) {
  const std::string_view part = affix.text().view();
  Heap::spendOnBytes(part.size());
  return side == Side::Left ? text.starts_with(part) : text.ends_with(part);
}

template <Side side> Value affixMethod(const Value &self, const Arguments &arguments) {
  const Search query(self, arguments);
  if (!query.part.is<List>())
    return hasAffix(query.within, query.part, side);
  return std::ranges::any_of(query.part.items(),
                             [&](const Value &part) { return hasAffix(query.within, part, side); });
}

template <Side side> Value removeAffix(const Value &self, const Arguments &arguments) {
  const Value &affix = *arguments.bind("affix")[0];
  const Text &text = self.text();
  const size_t size = hasAffix(text.view(), affix, side) ? affix.text().size() : 0;
  return side == Side::Left ? text.from(size) : text.sub(0, text.size() - size);
}

template <Side side, bool mustFind> Value search(const Value &self, const Arguments &arguments) {
  const Search query(self, arguments);
  const std::string_view part = query.part.text().view();
  const size_t at = side == Side::Left ? find(query.within, part) : findLast(query.within, part);
  if (at != npos)
    return countCharacters(self.text().view().substr(0, query.offset + at));
  if (mustFind)
    fail("index() did not find the substring");
  return int64_t{-1};
}

Value countParts(const Value &self, const Arguments &arguments) {
  const Search query(self, arguments);
  const std::string_view part = query.part.text().view();
  if (part.empty())
    return countCharacters(query.within) + 1;
  size_t count = 0;
  for (size_t at = 0; (at = find(query.within, part, at)) != npos; at += part.size())
    ++count;
  return count;
}

size_t countWhere(const Value &self, bool (*holds)(int32_t)) {
  size_t count = 0;
  forEachCharacter(self.text().view(), [&](Character c) { count += holds(c.code); });
  return count;
}

template <bool (*holds)(int32_t)> Value isAll(const Value &self, const Arguments &) {
  return self.truth() && countWhere(self, holds) == self.length();
}

template <bool (*wanted)(int32_t), bool (*other)(int32_t)>
Value isInCase(const Value &self, const Arguments &) {
  return countWhere(self, wanted) > 0 && countWhere(self, other) == 0;
}

bool isLetterOrDigit(int32_t code) { return isLetter(code) || isDigit(code); }

/// `side` is where the text goes.
template <Side side> Value justify(const Value &self, const Arguments &arguments) {
  const auto [width, fill] = arguments.bind("width", "fillchar");
  const Text filler = fill ? fill->text() : Text(" ");
  const auto length = static_cast<int64_t>(self.length());
  const int64_t room = std::max(width->integer(), length) - length;
  const int64_t before = side == Side::Left    ? 0
                         : side == Side::Right ? room
                                               : room / 2 + (room & width->integer() & 1);
  return join({repeat(filler, before), self, repeat(filler, room - before)}, {});
}

Value refuseChange(const Value &self, const Arguments &) {
  fail("a template may not change a {}", self.typeName());
}

Value copy(const Value &self, const Arguments &) { return self; }

constexpr NamedBuiltin kStringMethods[] = {
    {"strip", stripMethod<Side::Both>},
    {"lstrip", stripMethod<Side::Left>},
    {"rstrip", stripMethod<Side::Right>},
    {"split", splitMethod<Side::Left>},
    {"rsplit", splitMethod<Side::Right>},
    {"partition", partition<Side::Left>},
    {"rpartition", partition<Side::Right>},
    {"startswith", affixMethod<Side::Left>},
    {"endswith", affixMethod<Side::Right>},
    {"removeprefix", removeAffix<Side::Left>},
    {"removesuffix", removeAffix<Side::Right>},
    {"find", search<Side::Left, false>},
    {"rfind", search<Side::Right, false>},
    {"index", search<Side::Left, true>},
    {"rindex", search<Side::Right, true>},
    {"count", countParts},
    {"lower", caseMethod<Case::Lower>},
    {"upper", caseMethod<Case::Upper>},
    {"capitalize", caseMethod<Case::Capitalized>},
    {"title", caseMethod<Case::Title>},
    {"isspace", isAll<isSpace>},
    {"isdigit", isAll<isDigit>},
    {"isalpha", isAll<isLetter>},
    {"isalnum", isAll<isLetterOrDigit>},
    {"islower", isInCase<isLower, isUpper>},
    {"isupper", isInCase<isUpper, isLower>},
    {"ljust", justify<Side::Left>},
    {"rjust", justify<Side::Right>},
    {"center", justify<Side::Both>},
    {"format", formatBraces},
    {"splitlines",
     [](const Value &self, const Arguments &arguments) -> Value {
       return listOf(splitLines(self.text(), arguments.bind("keepends")[0].truthOr(false)));
     }},
    {"replace",
     [](const Value &self, const Arguments &arguments) -> Value {
       const auto [old, replacement, limit] = arguments.bind("old", "new", "count");
       return replace(self.text(), old->text().view(), replacement->text(), limit.integerOr(-1));
     }},
    {"join",
     [](const Value &self, const Arguments &arguments) -> Value {
       return join(arguments.bind("iterable")[0]->items(), self.text());
     }},
};

constexpr NamedBuiltin kListMethods[] = {
    {"index",
     [](const Value &self, const Arguments &arguments) -> Value {
       const Value &wanted = *arguments.bind("value")[0];
       for (size_t i = 0; i < self.length(); ++i)
         if (equal(self.items()[i], wanted))
           return i;
       fail("index() did not find the item");
     }},
    {"count",
     [](const Value &self, const Arguments &arguments) -> Value {
       const Value &wanted = *arguments.bind("value")[0];
       return std::ranges::count_if(self.items(), [&](const Value &v) { return equal(v, wanted); });
     }},
    {"copy", copy},
    {"append", refuseChange},
    {"extend", refuseChange},
    {"insert", refuseChange},
    {"pop", refuseChange},
};

constexpr NamedBuiltin kDictMethods[] = {
    {"get",
     [](const Value &self, const Arguments &arguments) -> Value {
       const auto [key, fallback] = arguments.bind("key", "default");
       const Value *found = self.as<Dict>()->find(*key);
       return found ? *found : fallback ? *fallback : None{};
     }},
    {"keys", [](const Value &self, const Arguments &) -> Value { return List{self.items()}; }},
    {"items",
     [](const Value &self, const Arguments &) -> Value { return List{pairsOf(*self.as<Dict>())}; }},
    {"values",
     [](const Value &self, const Arguments &) -> Value {
       List values;
       for (const Entry &entry : self.as<Dict>()->entries)
         values.items.push(entry.value);
       return values;
     }},
    {"copy", copy},
};

} // namespace

Builtin findMethod(const Value &self, std::string_view name) {
  if (self.is<Text>())
    return findBuiltin(kStringMethods, name);
  if (self.is<List>())
    return findBuiltin(kListMethods, name);
  return self.is<Dict>() ? findBuiltin(kDictMethods, name) : nullptr;
}

Text join(Slice<Value> strings, const Text &separator) {
  Heap::spend(strings.size());
  Text joined;
  for (const Value &item : strings) {
    if (&item != strings.begin())
      joined.append(separator);
    joined.append(item.text());
  }
  return joined;
}

} // namespace rlx::jinja
