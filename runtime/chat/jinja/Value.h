#pragma once

#include "runtime/chat/jinja/Text.h"

#include <array>
#include <concepts>
#include <optional>
#include <string_view>
#include <variant>
#include <vector>

namespace rlx::jinja {

class Value;
class Object;
struct Entry;

/// What a missing name or item gives. It is empty and false; most other uses are errors.
struct Undefined {
  std::string_view name;
};

struct None {};

struct List {
  /// A generator is what filters such as `select` give. Unlike a list it is true even if empty.
  enum class Kind { List, Tuple, Generator };
  Slice<Value> items;
  Kind kind = Kind::List;
};

struct Dict {
  /// In the order of insertion.
  Slice<Entry> entries;

  const Value *find(const Value &key) const;
  const Value *find(std::string_view key) const;
  /// Only for a dict that no value shares yet.
  void set(const Value &key, const Value &value);
};

/// A Python value, as far as templates can tell. Its contents are on the Heap.
class Value {
public:
  Value() = default;
  Value(Undefined value) : content_(value) {}
  Value(None value) : content_(value) {}
  /// A template, so that a pointer does not turn into a boolean.
  template <std::same_as<bool> Bool> Value(Bool value) : content_(value) {}
  Value(int64_t value) : content_(value) {}
  Value(double value) : content_(value) {}
  Value(Text value) : content_(value) {}
  Value(List value) : content_(value) {}
  Value(Dict value) : content_(value) {}
  Value(Object *value) : content_(value) {}
  Value(size_t count) : content_(static_cast<int64_t>(count)) {}

  template <class T> bool is() const { return std::holds_alternative<T>(content_); }
  template <class T> const T *as() const { return std::get_if<T>(&content_); }
  Object *object() const { return is<Object *>() ? *as<Object *>() : nullptr; }
  /// As in Python, booleans count as integers.
  bool isInteger() const { return is<int64_t>() || is<bool>(); }
  bool isNumber() const { return isInteger() || is<double>(); }

  bool truth() const;
  // These fail for a value of another type.
  int64_t integer() const;
  double number() const;
  const Text &text() const;
  /// What a loop goes over: a list's items, a dict's keys or a string's characters.
  Slice<Value> items() const;
  size_t length() const;

  std::string_view typeName() const;
  /// Fails with "expected <what>, but ...".
  [[noreturn]] void failExpected(std::string_view what) const;

private:
  std::variant<Undefined, None, bool, int64_t, double, Text, List, Dict, Object *> content_;
};

struct Entry {
  Value key;
  Value value;
};

bool equal(const Value &left, const Value &right);
/// Negative, zero or positive. Fails for values that Python cannot order.
int compare(const Value &left, const Value &right);
/// The items in the stable order of their keys.
Slice<Value> sorted(Slice<Value> items, Slice<Value> keys, bool reverse);
/// Python's int() of a number.
int64_t truncateToInteger(const Value &number);

inline List tuple(Slice<Value> items) { return {items, List::Kind::Tuple}; }
/// A dict's entries as tuples of key and value.
Slice<Value> pairsOf(const Dict &dict);

/// A parameter of a built-in function, which the call may have left out.
class Parameter {
public:
  Parameter() = default;
  Parameter(std::string_view name, const Value *value) : name_(name), value_(value) {}

  bool given() const { return value_ != nullptr; }
  /// Given, and not None.
  explicit operator bool() const { return given() && !value_->is<None>(); }
  /// Fails if it was left out.
  const Value &operator*() const;
  const Value *operator->() const { return &**this; }

  bool truthOr(bool fallback) const { return given() ? value_->truth() : fallback; }
  int64_t integerOr(int64_t fallback) const { return *this ? value_->integer() : fallback; }
  std::optional<std::string_view> optionalText() const;

private:
  std::string_view name_;
  const Value *value_ = nullptr;
};

struct Arguments {
  std::vector<Value> positional;
  Dict named;

  /// A tuple of the positional arguments from `first` on.
  List positionalFrom(size_t first) const;

  /// Matches the arguments with these parameters, and fails if any is left over.
  template <class... Names> std::array<Parameter, sizeof...(Names)> bind(Names... names) const {
    std::array<Parameter, sizeof...(Names)> parameters;
    bindTo({names...}, parameters.data());
    return parameters;
  }

private:
  void bindTo(std::initializer_list<std::string_view> names, Parameter *parameters) const;
};

/// A value with an identity: a function, a macro, a namespace or a loop.
class Object {
public:
  virtual std::string_view typeName() const = 0;
  virtual std::optional<Value> attribute(std::string_view) { return {}; }
  virtual void setAttribute(const Text &name, const Value &value);
  virtual Value call(const Arguments &arguments);

protected:
  ~Object() = default;
};

/// A built-in method, filter or test, with the value that it applies to.
using Builtin = Value (*)(const Value &self, const Arguments &arguments);

struct NamedBuiltin {
  std::string_view name;
  Builtin function;
};

/// Null if there is none.
template <size_t N> Builtin findBuiltin(const NamedBuiltin (&table)[N], std::string_view name) {
  const auto *found = std::ranges::find(table, name, &NamedBuiltin::name);
  return found == table + N ? nullptr : found->function;
}

/// A function that applies `function` to `self`.
Value bindBuiltin(Builtin function, const Value &self);

} // namespace rlx::jinja
