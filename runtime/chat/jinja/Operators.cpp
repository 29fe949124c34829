#include "runtime/chat/jinja/Operators.h"

#include "runtime/chat/jinja/Builtins.h"
#include "runtime/chat/jinja/Print.h"
#include "runtime/support/Fail.h"

#include <cmath>

namespace rlx::jinja {
namespace {

int64_t integerArithmetic(std::string_view name, int64_t left, int64_t right) {
  __int128 result = left;
  if (name == "+") {
    result += right;
  } else if (name == "-") {
    result -= right;
  } else if (name == "*") {
    result *= right;
  } else if (name == "**") {
    result = 1;
    // Past 64 factors, only 0, 1 and -1 fit, and their powers repeat.
    for (int64_t i = right > 64 ? 64 + right % 2 : right; i > 0; --i)
      result = integerArithmetic("*", static_cast<int64_t>(result), left);
  } else { // Python rounds a quotient down, so a remainder has the divisor's sign.
    const __int128 quotient = result / right - (result % right != 0 && (left < 0) != (right < 0));
    result = name == "//" ? quotient : result - quotient * right;
  }
  if (result != static_cast<int64_t>(result))
    fail("{} {} {} does not fit in a 64-bit integer", left, name, right);
  return static_cast<int64_t>(result);
}

double floatArithmetic(std::string_view name, double left, double right) {
  if (name == "+")
    return left + right;
  if (name == "-")
    return left - right;
  if (name == "*")
    return left * right;
  if (name == "/")
    return left / right;
  if (name == "**")
    return std::pow(left, right);
  double remainder = std::fmod(left, right);
  if (remainder != 0 && (remainder < 0) != (right < 0))
    remainder += right;
  if (name == "%")
    return std::copysign(remainder, right);
  return std::copysign(std::round((left - remainder) / right), left / right);
}

Value arithmetic(std::string_view name, const Value &left, const Value &right) {
  const double a = left.number();
  const double b = right.number();
  if (name == "**" ? a == 0 && b < 0 : b == 0 && (name == "/" || name == "//" || name == "%"))
    fail("division by zero");
  if (left.isInteger() && right.isInteger() && name != "/" && (name != "**" || b >= 0))
    return integerArithmetic(name, left.integer(), right.integer());
  return floatArithmetic(name, a, b);
}

Text concatenate(Text left, const Text &right) {
  left.append(right);
  return left;
}

Value add(const Value &left, const Value &right) {
  if (left.is<Text>())
    return concatenate(left.text(), right.text());
  if (!left.is<List>())
    return arithmetic("+", left, right);
  List sum = *left.as<List>();
  if (!right.is<List>() || right.as<List>()->kind != sum.kind)
    right.failExpected("a list");
  sum.items.append(right.items());
  return sum;
}

Value multiply(const Value &left, const Value &right) {
  if (left.isInteger() && (right.is<Text>() || right.is<List>()))
    return multiply(right, left);
  if (left.is<Text>())
    return repeat(left.text(), right.integer());
  if (!left.is<List>())
    return arithmetic("*", left, right);
  List product{{}, left.as<List>()->kind};
  for (int64_t i = right.integer(); i > 0 && left.length() > 0; --i)
    product.items.append(left.items());
  return product;
}

bool contains(const Value &container, const Value &item) {
  if (container.is<Text>())
    return find(container.text().view(), item.text().view()) != std::string_view::npos;
  if (const auto *dict = container.as<Dict>())
    return dict->find(item) != nullptr;
  return std::ranges::any_of(container.items(), [&](const Value &v) { return equal(v, item); });
}

std::optional<Value> findAttribute(const Value &value, std::string_view name) {
  if (value.object())
    return value.object()->attribute(name);
  if (const Builtin method = findMethod(value, name))
    return bindBuiltin(method, value);
  return {};
}

void checkDefined(const Value &value) {
  if (value.is<Undefined>())
    value.failExpected("a value to look into");
}

} // namespace

Value applyOperator(std::string_view name, const Value &left, const Value &right) {
  if (name == "==" || name == "!=")
    return equal(left, right) == (name == "==");
  if (name == "+")
    return add(left, right);
  if (name == "~")
    return concatenate(toText(left), toText(right));
  if (name == "in" || name == "not in")
    return contains(right, left) == (name == "in");
  if (name[0] == '<' || name[0] == '>') {
    const int order = compare(left, right);
    return order == 0 ? name.ends_with('=') : (order < 0) == (name[0] == '<');
  }
  if (name == "*")
    return multiply(left, right);
  if (name == "%" && left.is<Text>())
    return formatPercent(left.text(), right);
  return arithmetic(name, left, right);
}

Value getAttribute(const Value &value, std::string_view name) {
  checkDefined(value);
  if (const std::optional<Value> attribute = findAttribute(value, name))
    return *attribute;
  const Value *item = value.is<Dict>() ? value.as<Dict>()->find(name) : nullptr;
  return item ? *item : Undefined{name};
}

Value getItem(const Value &value, const Value &key) {
  checkDefined(value);
  if (const Value *item = value.is<Dict>() ? value.as<Dict>()->find(key) : nullptr)
    return *item;
  if (key.is<Text>())
    return findAttribute(value, key.text().view()).value_or(Undefined{key.text().view()});
  if (!key.isInteger() || !(value.is<List>() || value.is<Text>()))
    return {};
  const auto length = static_cast<int64_t>(value.length());
  const int64_t index = key.integer() + (key.integer() < 0 ? length : 0);
  if (index < 0 || index >= length)
    return {};
  return value.is<List>() ? value.items()[index] : getSlice(value, index, index + 1, None{});
}

Value getSlice(const Value &value, const Value &start, const Value &stop, const Value &step) {
  if (!value.is<List>() && !value.is<Text>())
    value.failExpected("a list or a string to slice");
  const auto length = static_cast<int64_t>(value.length());
  const int64_t stride = step.is<None>() ? 1 : std::clamp(step.integer(), -length - 1, length + 1);
  if (stride == 0)
    fail("the step of a slice cannot be zero");
  const int64_t low = stride > 0 ? 0 : -1;
  const int64_t high = low + length;
  const auto resolve = [&](const Value &bound, int64_t fallback) {
    if (bound.is<None>())
      return fallback;
    return std::clamp(bound.integer() + (bound.integer() < 0 ? length : 0), low, high);
  };
  const int64_t from = resolve(start, stride > 0 ? low : high);
  const int64_t to = resolve(stop, stride > 0 ? high : low);

  if (const auto *text = value.as<Text>(); text && stride == 1)
    return text->sub(offsetOfCharacter(text->view(), from),
                     offsetOfCharacter(text->view(), std::max(from, to)));
  const Slice<Value> items = value.items();
  Slice<Value> picked;
  if (stride == 1)
    picked = items.sub(from, std::max(from, to));
  else
    for (int64_t i = from; stride > 0 ? i < to : i > to; i += stride)
      picked.push(items[i]);
  return value.is<Text>() ? Value(join(picked, {})) : List{picked, value.as<List>()->kind};
}

} // namespace rlx::jinja
