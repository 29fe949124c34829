// Jinja's tests: `value is name(argument)`.

#include "runtime/chat/jinja/Builtins.h"
#include "runtime/chat/jinja/Operators.h"
#include "runtime/chat/jinja/Print.h"
#include "runtime/support/Fail.h"

namespace rlx::jinja {
namespace {

template <class... Types> Value hasType(const Value &value, const Arguments &arguments) {
  arguments.bind();
  return (value.is<Types>() || ...);
}

template <bool wanted> Value isConstant(const Value &value, const Arguments &) {
  return value.is<bool>() && value.truth() == wanted;
}

template <int64_t remainder> Value hasParity(const Value &value, const Arguments &) {
  return equal(applyOperator("%", value, int64_t{2}), remainder);
}

constexpr NamedBuiltin kTests[] = {
    {"defined",
     [](const Value &value, const Arguments &) -> Value { return !value.is<Undefined>(); }},
    {"undefined", hasType<Undefined>},
    {"none", hasType<None>},
    {"string", hasType<Text>},
    {"mapping", hasType<Dict>},
    {"boolean", hasType<bool>},
    {"integer", hasType<int64_t>},
    {"float", hasType<double>},
    {"number", hasType<bool, int64_t, double>},
    {"iterable", hasType<Undefined, Text, List, Dict>},
    {"callable", hasType<Undefined, Object *>},
    {"sequence",
     [](const Value &value, const Arguments &arguments) -> Value {
       return value.is<List>() ? value.as<List>()->kind != List::Kind::Generator
                               : hasType<Undefined, Text, Dict>(value, arguments);
     }},
    {"true", isConstant<true>},
    {"false", isConstant<false>},
    {"even", hasParity<0>},
    {"odd", hasParity<1>},
    {"divisibleby",
     [](const Value &value, const Arguments &arguments) -> Value {
       return equal(applyOperator("%", value, *arguments.bind("num")[0]), int64_t{0});
     }},
    {"sameas",
     [](const Value &value, const Arguments &arguments) -> Value {
       const Value &other = *arguments.bind("other")[0];
       return !value.is<Undefined>() && value.typeName() == other.typeName() && equal(value, other);
     }},
    {"lower",
     [](const Value &value, const Arguments &) -> Value {
       return getAttribute(toText(value), "islower").object()->call({});
     }},
    {"upper",
     [](const Value &value, const Arguments &) -> Value {
       return getAttribute(toText(value), "isupper").object()->call({});
     }},
};

/// Tests that are operators. Each also goes by the operator's own spelling.
constexpr std::pair<std::string_view, std::string_view> kComparisons[] = {
    {"eq", "=="}, {"equalto", "=="}, {"ne", "!="},         {"lt", "<"},  {"lessthan", "<"},
    {"le", "<="}, {"gt", ">"},       {"greaterthan", ">"}, {"ge", ">="}, {"in", "in"}};

} // namespace

bool applyTest(std::string_view name, const Value &value, const Arguments &arguments) {
  Heap::spend(1 + arguments.positional.size());
  if (const Builtin test = findBuiltin(kTests, name))
    return test(value, arguments).truth();
  for (const auto &[word, spelling] : kComparisons)
    if (name == word || name == spelling)
      return applyOperator(spelling, value, *arguments.bind("other")[0]).truth();
  fail("there is no test '{}'", name.substr(0, 100));
}

} // namespace rlx::jinja
