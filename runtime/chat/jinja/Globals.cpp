// The global functions of Jinja, and the two that transformers adds.

#include "rlx/ChatRefused.h"
#include "runtime/chat/jinja/Builtins.h"
#include "runtime/chat/jinja/Print.h"
#include "runtime/support/Fail.h"

#include <ctime>
#include <utility>

namespace rlx::jinja {
namespace {

/// The one value that a template can change, and so carry out of a loop.
class Namespace final : public Object {
public:
  explicit Namespace(const Dict &attributes) : attributes_(attributes) {}
  std::string_view typeName() const override { return "namespace"; }
  std::optional<Value> attribute(std::string_view name) override {
    const Value *value = attributes_.find(name);
    return value ? std::optional(*value) : std::nullopt;
  }
  void setAttribute(const Text &name, const Value &value) override { attributes_.set(name, value); }

private:
  Dict attributes_;
};

class RangeFunction final : public Object {
public:
  std::string_view typeName() const override { return "function"; }

  Value call(const Arguments &arguments) override {
    const auto [first, second, third] = arguments.bind("start", "stop", "step");
    const int64_t start = second ? first->integer() : 0;
    const int64_t stop = (second ? second : first)->integer();
    const int64_t step = third.integerOr(1);
    if (step == 0)
      fail("the step of a range cannot be zero");
    if (step == 1 && 0 <= start && start <= stop && stop <= kMaxItems) {
      while (static_cast<int64_t>(naturals_.size()) < stop)
        naturals_.push(naturals_.size());
      return List{naturals_.sub(start, stop)};
    }
    List range;
    for (__int128 i = start; step > 0 ? i < stop : i > stop; i += step) {
      if (range.items.size() == kMaxItems)
        fail("a range is longer than the limit of {} items", kMaxItems);
      range.items.push(static_cast<int64_t>(i));
    }
    return range;
  }

private:
  /// The limit of Jinja's sandbox.
  static constexpr int64_t kMaxItems = 100'000;
  /// 0, 1, 2 and so on. Templates scan ahead from each message, and all those ranges share it.
  Slice<Value> naturals_;
};

/// Gives nothing when first called, and the separator after that.
class Joiner final : public Object {
public:
  explicit Joiner(const Value &separator) : separator_(separator) {}
  std::string_view typeName() const override { return "joiner"; }
  Value call(const Arguments &) override { return std::exchange(next_, separator_); }

private:
  Value separator_;
  Value next_ = Text();
};

Dict makeDict(const Arguments &arguments) {
  Dict dict;
  for (const Value &source : arguments.positional) {
    Heap::spend(1);
    for (const Value &pair : source.is<Dict>() ? pairsOf(*source.as<Dict>()) : source.items()) {
      if (pair.length() != 2)
        pair.failExpected("a key and a value");
      dict.set(pair.items()[0], pair.items()[1]);
    }
  }
  for (const Entry &entry : arguments.named.entries)
    dict.set(entry.key, entry.value);
  return dict;
}

Value strftimeNow(const Value &, const Arguments &arguments) {
  const Text &format = arguments.bind("format")[0]->text();
  Heap::spend(100 + format.size());
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  localtime_r(&now, &local);
  char out[1024];
  const size_t size = std::strftime(out, sizeof out, std::string(format.view()).c_str(), &local);
  if (size == 0 && !format.empty())
    fail("strftime_now() gives nothing, or more than {} bytes", sizeof out - 1);
  return Text({out, size}, format.anyQuoted());
}

constexpr NamedBuiltin kFunctions[] = {
    {"dict",
     [](const Value &, const Arguments &arguments) -> Value { return makeDict(arguments); }},
    {"namespace",
     [](const Value &, const Arguments &arguments) -> Value {
       return make(Namespace(makeDict(arguments)));
     }},
    {"joiner",
     [](const Value &, const Arguments &arguments) -> Value {
       const auto [separator] = arguments.bind("sep");
       return make(Joiner(separator ? *separator : Text(", ")));
     }},
    {"raise_exception",
     [](const Value &, const Arguments &arguments) -> Value {
       throw ChatRefused("the chat template refuses this conversation: " +
                         std::string(toText(*arguments.bind("message")[0]).view()));
     }},
    {"strftime_now", strftimeNow},
};

} // namespace

Dict makeGlobals() {
  Dict globals;
  globals.set(Text("range"), make(RangeFunction()));
  for (const auto &[name, function] : kFunctions)
    globals.set(Text(name), bindBuiltin(function, {}));
  return globals;
}

} // namespace rlx::jinja
