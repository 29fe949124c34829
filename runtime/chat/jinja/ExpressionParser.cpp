#include "runtime/chat/jinja/ExpressionParser.h"

#include "runtime/support/Fail.h"

namespace rlx::jinja {
namespace {

using Kind = Expression::Kind;
using Node = const Expression *;

bool isOneOf(const Lexeme &lexeme, std::initializer_list<std::string_view> spellings) {
  return std::ranges::find(spellings, lexeme.spelling) != spellings.end();
}

/// How tightly a binary operator binds, from 1 up; 0 for anything else.
size_t precedence(const Lexeme &lexeme) {
  return isOneOf(lexeme, {"+", "-"})              ? 1
         : lexeme.spelling == "~"                 ? 2
         : isOneOf(lexeme, {"*", "/", "//", "%"}) ? 3
         : lexeme.spelling == "**"                ? 4
                                                  : 0;
}

} // namespace

const Lexeme &ExpressionParser::peek(size_t ahead) const {
  return lexemes_[std::min(next_ + ahead, lexemes_.size() - 1)];
}

const Lexeme &ExpressionParser::take() {
  const Lexeme &taken = peek();
  line_ = taken.line;
  ++next_;
  return taken;
}

bool ExpressionParser::accept(std::string_view spelling) {
  if (peek().spelling != spelling)
    return false;
  take();
  return true;
}

void ExpressionParser::expect(std::string_view spelling) {
  if (!accept(spelling))
    failExpected(fmt::format("'{}'", spelling));
}

std::string_view ExpressionParser::expectName() {
  if (peek().kind != Lexeme::Kind::Name)
    failExpected("a name");
  return take().spelling;
}

void ExpressionParser::failExpected(std::string_view what) const {
  if (peek().kind == Lexeme::Kind::End)
    fail("expected {}, but the template ends", what);
  if (peek().spelling.empty())
    peek().value.failExpected(what);
  fail("expected {}, but found '{}'", what, peek().spelling.substr(0, 100));
}

Node ExpressionParser::node(Kind kind, std::string_view name, Slice<Node> operands) {
  return make(Expression{kind, name, operands, Text(name)});
}

Node ExpressionParser::named(std::string_view name, Node value) {
  return node(Kind::Named, name, {value});
}

Node ExpressionParser::literal(const Value &value) {
  return make(Expression{Kind::Literal, {}, {}, value});
}

Node ExpressionParser::parseBareTuple(Node (ExpressionParser::*item)()) {
  const Node first = (this->*item)();
  if (peek().spelling != ",")
    return first;
  Slice<Node> items{first};
  while (accept(",") && !isOneOf(peek(), {"}}", "%}", ")"}))
    items.push((this->*item)());
  return node(Kind::Tuple, {}, items);
}

Node ExpressionParser::parseExpression() {
  const Heap::Level level;
  Node value = parseOr();
  while (accept("if")) {
    const Node condition = parseOr();
    const Node otherwise = accept("else") ? parseExpression() : literal({});
    value = node(Kind::Conditional, {}, {condition, value, otherwise});
  }
  return value;
}

Node ExpressionParser::parseOr() {
  Node value = parseAnd();
  while (accept("or"))
    value = node(Kind::Or, {}, {value, parseAnd()});
  return value;
}

Node ExpressionParser::parseAnd() {
  Node value = parseNot();
  while (accept("and"))
    value = node(Kind::And, {}, {value, parseNot()});
  return value;
}

Node ExpressionParser::parseNot() {
  const Heap::Level level;
  return accept("not") ? node(Kind::Not, {}, {parseNot()}) : parseComparison();
}

Node ExpressionParser::parseComparison() {
  Slice<Node> chain{parseBinary(1)};
  while (true) {
    const bool notIn = peek(1).spelling == "in" && accept("not");
    if (!isOneOf(peek(), {"==", "!=", "<", "<=", ">", ">=", "in"}))
      return chain.size() == 1 ? chain[0] : node(Kind::Comparison, {}, chain);
    const std::string_view name = take().spelling;
    chain.push(named(notIn ? "not in" : name, parseBinary(1)));
  }
}

Node ExpressionParser::parseBinary(size_t level) {
  Node value = parseUnary();
  while (isOneOf(peek(), {"|", "is", "("})) {
    const std::string_view next = take().spelling;
    value = next == "|"    ? parseFilter(value)
            : next == "is" ? parseTest(value)
                           : node(Kind::Call, {}, parseArguments(value));
  }
  while (precedence(peek()) >= level) {
    const Lexeme &sign = take();
    value = node(Kind::Binary, sign.spelling, {value, parseBinary(precedence(sign) + 1)});
  }
  return value;
}

Node ExpressionParser::parseUnary() {
  const Heap::Level level;
  if (!isOneOf(peek(), {"-", "+"}))
    return parsePostfix(parsePrimary());
  const std::string_view sign = take().spelling;
  return node(Kind::Sign, sign, {parseUnary()});
}

Node ExpressionParser::parsePrimary() {
  const Heap::Level level;
  if (isOneOf(peek(), {"true", "True", "false", "False"}))
    return literal(isOneOf(take(), {"true", "True"}));
  if (accept("none") || accept("None"))
    return literal(None{});
  if (peek().kind == Lexeme::Kind::Name)
    return node(Kind::Variable, take().spelling, {});
  if (peek().kind == Lexeme::Kind::Literal) {
    Value value = take().value;
    while (value.is<Text>() && peek().value.is<Text>()) { // Adjacent strings are one.
      Text joined = value.text();
      joined.append(take().value.text());
      value = joined;
    }
    return literal(value);
  }
  Slice<Node> items;
  if (accept("(")) {
    if (accept(")"))
      return node(Kind::Tuple, {}, {});
    const Node inner = parseBareTuple(&ExpressionParser::parseExpression);
    expect(")");
    return inner;
  }
  if (accept("[")) {
    parseList("]", [&] { items.push(parseExpression()); });
    return node(Kind::List, {}, items);
  }
  if (!accept("{"))
    failExpected("an expression");
  parseList("}", [&] {
    items.push(parseExpression());
    expect(":");
    items.push(parseExpression());
  });
  return node(Kind::Dict, {}, items);
}

Node ExpressionParser::parsePostfix(Node value) {
  while (true) {
    if (accept("["))
      value = parseSubscript(value);
    else if (accept("("))
      value = node(Kind::Call, {}, parseArguments(value));
    else if (!accept("."))
      return value;
    else if (peek().value.is<int64_t>())
      value = node(Kind::Item, {}, {value, literal(take().value)});
    else
      value = node(Kind::Attribute, expectName(), {value});
  }
}

Node ExpressionParser::parseSubscript(Node value) {
  const auto bound = [&] {
    return isOneOf(peek(), {":", "]"}) ? literal(None{}) : parseExpression();
  };
  const Node start = bound();
  if (accept("]"))
    return node(Kind::Item, {}, {value, start});
  if (!accept(":"))
    failExpected("']'");
  const Node stop = bound();
  const Node step = accept(":") ? bound() : literal(None{});
  expect("]");
  return node(Kind::Slice, {}, {value, start, stop, step});
}

Slice<Node> ExpressionParser::parseArguments(Node first) {
  Slice<Node> operands{first};
  parseList(")", [&] {
    if (isOneOf(peek(), {"*", "**"})) {
      const std::string_view stars = take().spelling;
      operands.push(node(Kind::Spread, stars, {parseExpression()}));
    } else if (peek(1).spelling == "=") {
      const std::string_view name = expectName();
      take();
      operands.push(named(name, parseExpression()));
    } else {
      operands.push(parseExpression());
    }
  });
  return operands;
}

Node ExpressionParser::parseFilter(Node value) {
  const std::string_view name = expectName();
  return node(Kind::Filter, name, accept("(") ? parseArguments(value) : Slice<Node>{value});
}

Node ExpressionParser::parseTest(Node value) {
  const bool negated = accept("not");
  const std::string_view name = expectName();
  Slice<Node> operands{value};
  if (accept("("))
    operands = parseArguments(value);
  else if (peek().kind == Lexeme::Kind::Symbol ? isOneOf(peek(), {"[", "{"})
                                               : !isOneOf(peek(), {"else", "or", "and"}))
    operands.push(parsePostfix(parsePrimary())); // One argument needs no parentheses.
  const Node test = node(Kind::Test, name, operands);
  return negated ? node(Kind::Not, {}, {test}) : test;
}

} // namespace rlx::jinja
