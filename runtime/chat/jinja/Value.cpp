#include "runtime/chat/jinja/Value.h"

#include "runtime/support/Fail.h"

#include <cmath>
#include <list>
#include <numeric>

namespace rlx::jinja {
namespace {

class BoundBuiltin final : public Object {
public:
  BoundBuiltin(Builtin function, const Value &self) : function_(function), self_(self) {}
  std::string_view typeName() const override { return "function"; }
  Value call(const Arguments &arguments) override { return function_(self_, arguments); }

private:
  Builtin function_;
  Value self_;
};

template <class T> int order(T left, T right) { return (left > right) - (left < right); }

bool bothLists(const Value &left, const Value &right) {
  return left.is<List>() && right.is<List>() && left.as<List>()->kind == right.as<List>()->kind;
}

} // namespace

const Value *Dict::find(const Value &key) const {
  for (const Entry &entry : entries)
    if (equal(entry.key, key))
      return &entry.value;
  return nullptr;
}

const Value *Dict::find(std::string_view key) const {
  for (const Entry &entry : entries) {
    Heap::spendOnBytes(key.size());
    if (entry.key.is<Text>() && entry.key.text().view() == key)
      return &entry.value;
  }
  return nullptr;
}

void Dict::set(const Value &key, const Value &value) {
  if (const Value *old = find(key))
    *const_cast<Value *>(old) = value;
  else
    entries.push({key, value});
}

bool Value::truth() const {
  if (isNumber())
    return number() != 0;
  if (const auto *text = as<Text>())
    return !text->empty();
  if (const auto *list = as<List>())
    return list->kind == List::Kind::Generator || !list->items.empty();
  if (const auto *dict = as<Dict>())
    return !dict->entries.empty();
  return is<Object *>();
}

int64_t Value::integer() const {
  if (!isInteger())
    failExpected("an integer");
  return is<bool>() ? *as<bool>() : *as<int64_t>();
}

double Value::number() const {
  if (!isNumber())
    failExpected("a number");
  return is<double>() ? *as<double>() : static_cast<double>(integer());
}

const Text &Value::text() const {
  if (!is<Text>())
    failExpected("a string");
  return *as<Text>();
}

Slice<Value> Value::items() const {
  if (const auto *list = as<List>())
    return list->items;
  Slice<Value> items;
  if (const auto *dict = as<Dict>()) {
    for (const Entry &entry : dict->entries)
      items.push(entry.key);
  } else if (const auto *text = as<Text>()) {
    forEachCharacter(text->view(), [&](Character c) { items.push(text->sub(c.begin, c.end)); });
  } else if (!is<Undefined>()) {
    failExpected("a list, a dict or a string");
  }
  return items;
}

size_t Value::length() const {
  if (const auto *text = as<Text>())
    return countCharacters(text->view());
  return is<Dict>() ? as<Dict>()->entries.size() : items().size();
}

std::string_view Value::typeName() const {
  constexpr std::string_view kNames[] = {"Undefined", "None", "bool", "int",
                                         "float",     "str",  "list", "dict"};
  return object() ? object()->typeName() : kNames[content_.index()];
}

void Value::failExpected(std::string_view what) const {
  if (const auto *undefined = as<Undefined>(); undefined && !undefined->name.empty())
    fail("expected {}, but '{}' is undefined", what, undefined->name.substr(0, 100));
  fail("expected {}, but found {}", what, typeName());
}

bool equal(const Value &left, const Value &right) {
  const Heap::Level level;
  if (left.isInteger() && right.isInteger())
    return left.integer() == right.integer();
  if (left.isNumber() && right.isNumber())
    return left.number() == right.number();
  if (left.is<Text>() && right.is<Text>())
    return left.text().size() == right.text().size() && compare(left, right) == 0;
  if (bothLists(left, right))
    return std::ranges::equal(left.items(), right.items(), equal);
  if (left.is<Dict>() && right.is<Dict>())
    return left.length() == right.length() &&
           std::ranges::all_of(left.as<Dict>()->entries, [&](const Entry &entry) {
             const Value *other = right.as<Dict>()->find(entry.key);
             return other && equal(entry.value, *other);
           });
  if (left.object())
    return left.object() == right.object();
  return (left.is<None>() && right.is<None>()) || (left.is<Undefined>() && right.is<Undefined>());
}

int compare(const Value &left, const Value &right) {
  const Heap::Level level;
  if (left.isInteger() && right.isInteger())
    return order(left.integer(), right.integer());
  if (left.isNumber())
    return order(left.number(), right.number());
  if (left.is<Text>()) {
    Heap::spendOnBytes(std::min(left.text().size(), right.text().size()));
    return left.text().view().compare(right.text().view());
  }
  if (!left.is<List>())
    left.failExpected("a value that has an order");
  if (!bothLists(left, right))
    right.failExpected("a list to compare with");
  const Slice<Value> first = left.items();
  const Slice<Value> second = right.items();
  const auto [a, b] = std::ranges::mismatch(first, second, equal);
  return a == first.end() || b == second.end() ? order(first.size(), second.size())
                                               : compare(*a, *b);
}

Slice<Value> sorted(Slice<Value> items, Slice<Value> keys, bool reverse) {
  // A list's sort is stable, and stays in bounds even if NaN breaks the order.
  std::list<size_t> indices(items.size());
  std::iota(indices.begin(), indices.end(), 0);
  indices.sort([&](size_t a, size_t b) {
    return compare(keys[reverse ? b : a], keys[reverse ? a : b]) < 0;
  });
  Slice<Value> result;
  for (const size_t index : indices)
    result.push(items[index]);
  return result;
}

int64_t truncateToInteger(const Value &number) {
  if (!number.is<double>())
    return number.integer();
  if (!(std::abs(number.number()) < 0x1p63))
    fail("{} does not fit in a 64-bit integer", number.number());
  return static_cast<int64_t>(number.number());
}

Slice<Value> pairsOf(const Dict &dict) {
  Slice<Value> pairs;
  for (const Entry &entry : dict.entries)
    pairs.push(tuple({entry.key, entry.value}));
  return pairs;
}

const Value &Parameter::operator*() const {
  if (!value_)
    fail("the argument '{}' is missing", name_);
  return *value_;
}

std::optional<std::string_view> Parameter::optionalText() const {
  return *this ? std::optional(value_->text().view()) : std::nullopt;
}

List Arguments::positionalFrom(size_t first) const {
  Slice<Value> items;
  for (size_t i = first; i < positional.size(); ++i)
    items.push(positional[i]);
  return tuple(items);
}

void Arguments::bindTo(std::initializer_list<std::string_view> names, Parameter *parameters) const {
  if (positional.size() > names.size())
    fail("expected at most {} arguments, but found {}", names.size(), positional.size());
  for (const Entry &entry : named.entries) {
    const std::string_view name = entry.key.text().view();
    if (std::find(names.begin() + positional.size(), names.end(), name) == names.end())
      fail("the argument '{}' is not expected", name);
  }
  for (size_t i = 0; i < names.size(); ++i) {
    const std::string_view name = names.begin()[i];
    parameters[i] = {name, i < positional.size() ? &positional[i] : named.find(name)};
  }
}

void Object::setAttribute(const Text &, const Value &) { Value(this).failExpected("a namespace"); }

Value Object::call(const Arguments &) { Value(this).failExpected("a function"); }

Value bindBuiltin(Builtin function, const Value &self) {
  return make(BoundBuiltin(function, self));
}

} // namespace rlx::jinja
