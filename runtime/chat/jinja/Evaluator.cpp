#include "runtime/chat/jinja/Evaluator.h"

#include "runtime/chat/jinja/Builtins.h"
#include "runtime/chat/jinja/Operators.h"
#include "runtime/chat/jinja/Print.h"
#include "runtime/support/Fail.h"

#include <utility>

namespace rlx::jinja {
namespace {

constexpr size_t kMaxArguments = 10'000;

/// Each pass of a loop, macro call and captured block has its own. An `if` has none.
/// They are on the heap, since a macro may outlive the block that defined it.
struct Scope {
  const Scope *outer;
  Dict variables;
};

class Evaluator {
public:
  explicit Evaluator(int &line) : line_(line) {}

  /// Runs `body` in `scope`, and stops early at a `break` or `continue`.
  void run(Body body, Scope &scope, Text &out);
  void runLoop(const Statement &loop, const Value &items, Scope &scope, size_t depth, Text &out);
  Value evaluate(const Expression &expression, Scope &scope);
  void assign(const Expression &target, const Value &value, Scope &scope);

  /// The text of a body that an expression asks for. Afterwards errors are again the caller's.
  template <class Render> Text capture(Render render) {
    const int line = line_;
    Text out;
    render(out);
    line_ = line;
    return out;
  }

private:
  void run(const Statement &statement, Scope &scope, Text &out);
  Value evaluateCall(const Expression &call, Scope &scope);

  int &line_;
  /// The `break` or `continue` that is on its way to its loop.
  const Statement *jump_ = nullptr;
};

class Macro final : public Object {
public:
  Macro(Evaluator &evaluator, const Expression &definition, const Scope &scope)
      : evaluator_(evaluator), definition_(definition), scope_(scope) {}
  std::string_view typeName() const override { return "macro"; }

  Value call(const Arguments &arguments) override {
    Scope &scope = *make(Scope{&scope_});
    const size_t count = definition_.operands.size();
    for (size_t i = 0; i < count; ++i) {
      const Expression &parameter = *definition_.operands[i];
      const Value *given = i < arguments.positional.size() ? &arguments.positional[i]
                                                           : arguments.named.find(parameter.name);
      scope.variables.set(parameter.literal,
                          given ? *given : evaluator_.evaluate(*parameter.operands[0], scope));
    }
    Dict others;
    for (const Entry &entry : arguments.named.entries)
      if (!scope.variables.find(entry.key))
        (entry.key.text().view() == "caller" ? scope.variables : others)
            .set(entry.key, entry.value);
    for (const auto &[name, value] :
         {Entry{varargs_, arguments.positionalFrom(count)}, Entry{kwargs_, others}})
      if (!scope.variables.find(name))
        scope.variables.set(name, value);
    return evaluator_.capture([&](Text &out) { evaluator_.run(definition_.body, scope, out); });
  }

private:
  Evaluator &evaluator_;
  const Expression &definition_;
  const Scope &scope_;
  Text varargs_{"varargs"};
  Text kwargs_{"kwargs"};
};

/// The variable `loop`. As in Jinja, a loop's filter sees an item only once that item is needed,
/// so it can depend on what earlier passes did to a namespace.
class Loop final : public Object {
public:
  Loop(Evaluator &evaluator, const Statement &statement, Slice<Value> items, Scope &scope,
       size_t depth)
      : evaluator_(evaluator), statement_(statement), scope_(scope), depth_(depth) {
    (statement.condition ? unfiltered_ : items_) = items;
  }
  std::string_view typeName() const override { return "loop"; }

  /// Goes to the item at `index`, if there is one.
  const Value *moveTo(size_t index) {
    if (!has(index))
      return nullptr;
    index_ = index;
    return &items_[index];
  }

  std::optional<Value> attribute(std::string_view name) override {
    if (name == "index" || name == "index0")
      return index_ + (name == "index");
    if (name == "first")
      return index_ == 0;
    if (name == "last")
      return !has(index_ + 1);
    if (name == "length")
      return length();
    if (name == "revindex" || name == "revindex0")
      return length() - index_ - (name == "revindex0");
    if (name == "depth" || name == "depth0")
      return depth_ + (name == "depth");
    if (name == "previtem" && index_ > 0)
      return items_[index_ - 1];
    if (name == "nextitem" && has(index_ + 1))
      return items_[index_ + 1];
    if (name == "cycle" || name == "changed")
      return bindBuiltin(name == "cycle" ? cycle : changed, this);
    return {};
  }

  Value call(const Arguments &arguments) override {
    if (!statement_.recursive)
      fail("only a loop that is marked 'recursive' can be called");
    const Value &items = *arguments.bind("iterable")[0];
    return evaluator_.capture(
        [&](Text &out) { evaluator_.runLoop(statement_, items, scope_, depth_ + 1, out); });
  }

private:
  static Value cycle(const Value &self, const Arguments &arguments) {
    if (arguments.positional.empty())
      fail("loop.cycle() needs something to cycle through");
    const size_t index = static_cast<Loop *>(self.object())->index_;
    return arguments.positional[index % arguments.positional.size()];
  }

  static Value changed(const Value &self, const Arguments &arguments) {
    const Value now = arguments.positionalFrom(0);
    return !equal(std::exchange(static_cast<Loop *>(self.object())->lastSeen_, now), now);
  }

  bool has(size_t index) {
    while (index >= items_.size() && !unfiltered_.empty()) {
      const Value item = unfiltered_[0];
      unfiltered_ = unfiltered_.sub(1, unfiltered_.size());
      evaluator_.assign(*statement_.target, item, filterScope_);
      if (evaluator_.evaluate(*statement_.condition, filterScope_).truth())
        items_.push(item);
    }
    return index < items_.size();
  }

  size_t length() {
    has(SIZE_MAX);
    return items_.size();
  }

  Evaluator &evaluator_;
  const Statement &statement_;
  Scope &scope_;
  Scope filterScope_{&scope_};
  size_t depth_;
  Slice<Value> unfiltered_;
  Slice<Value> items_;
  size_t index_ = 0;
  Value lastSeen_;
};

void Evaluator::run(Body body, Scope &scope, Text &out) {
  const Heap::Level level;
  for (size_t i = 0; i < body.size() && !jump_; ++i)
    run(*body[i], scope, out);
}

void Evaluator::run(const Statement &statement, Scope &scope, Text &out) {
  using Kind = Statement::Kind;
  Heap::spend(1);
  line_ = statement.line;
  const Value value = statement.value ? evaluate(*statement.value, scope) : Value();
  if (jump_) // From within a captured block.
    return;
  switch (statement.kind) {
  case Kind::Output:
    return out.append(toText(value));
  case Kind::Set:
    return assign(*statement.target, value, scope);
  case Kind::If: {
    // A chain of `elif` is walked, so that it does not count as nesting.
    const Statement *branch = &statement;
    while (!evaluate(*branch->condition, scope).truth()) {
      if (branch->otherwise.size() != 1 || branch->otherwise[0]->kind != Kind::If)
        return run(branch->otherwise, scope, out);
      branch = branch->otherwise[0];
      line_ = branch->line;
    }
    return run(branch->body, scope, out);
  }
  case Kind::For:
    return runLoop(statement, value, scope, 0, out);
  case Kind::Scope:
    return run(statement.body, *make(Scope{&scope}), out);
  case Kind::Break:
  case Kind::Continue:
    jump_ = &statement;
  }
}

void Evaluator::runLoop(const Statement &loop, const Value &items, Scope &scope, size_t depth,
                        Text &out) {
  Loop *state = make(Loop(*this, loop, items.items(), scope, depth));
  Scope &inner = *make(Scope{&scope});
  const Text name("loop");
  bool anyPassEnded = false; // In Jinja, a pass that ends in a jump does not rule out `else`.
  for (size_t index = 0; const Value *item = state->moveTo(index); ++index) {
    line_ = loop.line;
    inner.variables.entries.recycle();
    inner.variables.set(name, state);
    assign(*loop.target, *item, inner);
    run(loop.body, inner, out);
    const Statement *jump = std::exchange(jump_, nullptr);
    anyPassEnded |= !jump;
    if (jump && jump->kind == Statement::Kind::Break)
      break;
  }
  if (!anyPassEnded)
    run(loop.otherwise, *make(Scope{&scope}), out);
}

void Evaluator::assign(const Expression &target, const Value &value, Scope &scope) {
  const Heap::Level level;
  if (target.kind == Expression::Kind::Variable)
    return scope.variables.set(target.literal, value);
  if (target.kind == Expression::Kind::Attribute) {
    const Value owner = evaluate(*target.operands[0], scope);
    if (!owner.object())
      owner.failExpected("a namespace");
    return owner.object()->setAttribute(target.literal.text(), value);
  }
  const Slice<Value> items = value.items();
  if (items.size() != target.operands.size())
    fail("cannot unpack {} values into {} names", items.size(), target.operands.size());
  for (size_t i = 0; i < items.size(); ++i)
    assign(*target.operands[i], items[i], scope);
}

/// A call, a filter or a test.
Value Evaluator::evaluateCall(const Expression &call, Scope &scope) {
  using Kind = Expression::Kind;
  const Value subject = evaluate(*call.operands[0], scope);
  Arguments arguments;
  for (const Expression *argument : call.operands.sub(1, call.operands.size())) {
    const Value value = evaluate(*argument, scope);
    if (argument->kind == Kind::Named) {
      arguments.named.set(argument->literal, value);
    } else if (argument->kind != Kind::Spread) {
      arguments.positional.push_back(value);
    } else if (argument->name == "*") {
      const Slice<Value> items = value.items();
      Heap::spend(items.size());
      if (arguments.positional.size() + items.size() > kMaxArguments)
        fail("a call has more than the limit of {} arguments", kMaxArguments);
      arguments.positional.insert(arguments.positional.end(), items.begin(), items.end());
    } else {
      for (const Value &key : value.items())
        arguments.named.set(key.text(), getItem(value, key));
    }
  }
  if (call.kind == Kind::Filter)
    return applyFilter(call.name, subject, arguments);
  if (call.kind == Kind::Test)
    return applyTest(call.name, subject, arguments);
  if (!subject.object())
    subject.failExpected("a function");
  return subject.object()->call(arguments);
}

Value Evaluator::evaluate(const Expression &expression, Scope &scope) {
  using Kind = Expression::Kind;
  const Heap::Level level;
  const Slice<const Expression *> operands = expression.operands;
  const auto operand = [&](size_t index) { return evaluate(*operands[index], scope); };
  switch (expression.kind) {
  case Kind::Variable:
    for (const Scope *within = &scope; within; within = within->outer) {
      Heap::spend(1);
      if (const Value *value = within->variables.find(expression.name))
        return *value;
    }
    return Undefined{expression.name};
  case Kind::Literal:
    return expression.literal;
  case Kind::List:
  case Kind::Tuple: {
    List list{{}, expression.kind == Kind::List ? List::Kind::List : List::Kind::Tuple};
    Value *items = list.items.extend(operands.size());
    for (size_t i = 0; i < operands.size(); ++i)
      items[i] = operand(i);
    return list;
  }
  case Kind::Dict: {
    Dict dict;
    for (size_t i = 0; i < operands.size(); i += 2)
      dict.set(operand(i), operand(i + 1));
    return dict;
  }
  case Kind::Attribute:
    return getAttribute(operand(0), expression.name);
  case Kind::Item:
    return getItem(operand(0), operand(1));
  case Kind::Slice:
    return getSlice(operand(0), operand(1), operand(2), operand(3));
  case Kind::Call:
  case Kind::Filter:
  case Kind::Test:
    return evaluateCall(expression, scope);
  case Kind::Named:
  case Kind::Spread:
    return operand(0);
  case Kind::Not:
    return !operand(0).truth();
  case Kind::Sign: {
    const Value value = operand(0);
    if (!value.isNumber())
      value.failExpected("a number");
    return applyOperator("*", value, int64_t{expression.name == "-" ? -1 : 1});
  }
  case Kind::And:
  case Kind::Or: {
    const Value left = operand(0);
    return left.truth() == (expression.kind == Kind::Or) ? left : operand(1);
  }
  case Kind::Binary: {
    const Value left = operand(0);
    return applyOperator(expression.name, left, operand(1));
  }
  case Kind::Comparison: {
    Value left = operand(0);
    for (size_t i = 1; i < operands.size(); ++i) {
      const Value right = operand(i);
      if (!applyOperator(operands[i]->name, left, right).truth())
        return false;
      left = right;
    }
    return true;
  }
  case Kind::Conditional:
    return operand(operand(0).truth() ? 1 : 2);
  case Kind::Capture:
    return capture([&](Text &out) { run(expression.body, *make(Scope{&scope}), out); });
  case Kind::Macro:
    return make(Macro(*this, expression, scope));
  }
  __builtin_unreachable();
}

} // namespace

Text evaluate(Body body, const Dict &variables, int &line) {
  const Scope globals{nullptr, makeGlobals()};
  const Scope given{&globals, variables};
  Scope top{&given};
  Text out;
  Evaluator(line).run(body, top, out);
  return out;
}

} // namespace rlx::jinja
