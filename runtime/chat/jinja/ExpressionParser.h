#pragma once

#include "runtime/chat/jinja/Syntax.h"

namespace rlx::jinja {

/// A cursor over lexemes that parses Jinja's expressions, with Jinja's own precedence.
class ExpressionParser {
public:
  ExpressionParser(Slice<Lexeme> lexemes, int &line) : lexemes_(lexemes), line_(line) {}

protected:
  using Node = const Expression *;

  const Lexeme &peek(size_t ahead = 0) const;
  const Lexeme &take();
  /// Takes a name or a symbol if it is next.
  bool accept(std::string_view spelling);
  void expect(std::string_view spelling);
  std::string_view expectName();
  [[noreturn]] void failExpected(std::string_view what) const;

  Node parseExpression();
  /// An expression without `if`, which means something else after `for ... in`.
  Node parseOr();
  /// One `item`, or a tuple of them with no parentheses.
  Node parseBareTuple(Node (ExpressionParser::*item)());
  /// A filter's name and arguments, applied to `value`.
  Node parseFilter(Node value);

  /// Calls `item` for each entry of a comma list, up to and including `closing`.
  template <class Item> void parseList(std::string_view closing, Item item) {
    while (!accept(closing)) {
      item();
      if (peek().spelling != closing && !accept(","))
        failExpected("',' or '" + std::string(closing) + "'");
    }
  }

  static Node node(Expression::Kind kind, std::string_view name, Slice<Node> operands);
  static Node named(std::string_view name, Node value);
  static Node literal(const Value &value);

private:
  Node parseAnd();
  Node parseNot();
  Node parseComparison();
  Node parseBinary(size_t level);
  Node parseUnary();
  Node parsePrimary();
  Node parsePostfix(Node value);
  Node parseSubscript(Node value);
  Node parseTest(Node value);
  /// `first`, then the arguments up to the closing parenthesis.
  Slice<Node> parseArguments(Node first);

  Slice<Lexeme> lexemes_;
  size_t next_ = 0;
  int &line_;
};

} // namespace rlx::jinja
