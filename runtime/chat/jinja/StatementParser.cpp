#include "runtime/chat/jinja/ExpressionParser.h"
#include "runtime/support/Fail.h"

#include <utility>

namespace rlx::jinja {
namespace {

using Kind = Statement::Kind;

class StatementParser : public ExpressionParser {
public:
  using ExpressionParser::ExpressionParser;

  /// Statements up to a tag that starts with one of `endings`, which is left as the next lexeme.
  /// With no endings, up to the end of the template.
  Body parseBody(std::initializer_list<std::string_view> endings) {
    const Heap::Level level;
    Body body;
    while (peek().kind != Lexeme::Kind::End) {
      const Lexeme &first = take();
      Statement statement{Kind::Output, first.line};
      if (first.kind == Lexeme::Kind::Data) {
        statement.value = literal(first.value);
      } else if (first.spelling == "{{") {
        statement.value = parseValues();
        expect("}}");
      } else if (std::ranges::find(endings, peek().spelling) != endings.end()) {
        return body;
      } else {
        parseTag(statement);
        expect("%}");
      }
      body.push(make(statement));
    }
    if (endings.size() > 0)
      failExpected(fmt::format("'{}'", endings.end()[-1]));
    return body;
  }

private:
  Node parseValues() { return parseBareTuple(&StatementParser::parseExpression); }

  /// From the end of the opening tag to the name in the closing one.
  Body parseBlock(std::string_view ending) {
    expect("%}");
    const Body body = parseBody({ending});
    take();
    return body;
  }

  void parseTag(Statement &statement) {
    const std::string_view tag = expectName();
    if (tag == "if") {
      parseIf(statement);
    } else if (tag == "for") {
      parseFor(statement);
    } else if (tag == "set") {
      statement.kind = Kind::Set;
      statement.target = parseTargets();
      statement.value = accept("=") ? parseValues() : parseCapture(accept("|"), "endset");
    } else if (tag == "macro") {
      statement.kind = Kind::Set;
      statement.target = node(Expression::Kind::Variable, expectName(), {});
      expect("(");
      statement.value = parseMacro(statement.target->name, parseParameters(), "endmacro");
    } else if (tag == "call") {
      statement.value = parseCallBlock();
    } else if (tag == "filter") {
      statement.value = parseCapture(true, "endfilter");
    } else if (tag == "with") {
      parseWith(statement);
    } else if (tag == "generation") { // It only marks the model's own text, for training.
      statement.kind = Kind::Scope;
      statement.body = parseBlock("endgeneration");
    } else if (tag == "break" || tag == "continue") {
      if (!inLoop_)
        fail("'{}' is outside a loop", tag);
      statement.kind = tag == "break" ? Kind::Break : Kind::Continue;
    } else {
      fail("the tag '{}' is not expected here, or not supported", tag.substr(0, 100));
    }
  }

  void parseIf(Statement &statement) {
    const Heap::Level level;
    statement.kind = Kind::If;
    statement.condition = parseBareTuple(&StatementParser::parseOr);
    accept(":");
    expect("%}");
    statement.body = parseBody({"elif", "else", "endif"});
    const Lexeme &ending = take();
    if (ending.spelling == "elif") {
      Statement next{Kind::If, ending.line};
      parseIf(next);
      statement.otherwise = {make(next)};
    } else if (ending.spelling == "else") {
      accept(":");
      statement.otherwise = parseBlock("endif");
    }
  }

  void parseFor(Statement &statement) {
    statement.kind = Kind::For;
    statement.target = parseTargets();
    expect("in");
    statement.value = parseBareTuple(&StatementParser::parseOr);
    statement.condition = accept("if") ? parseExpression() : nullptr;
    statement.recursive = accept("recursive");
    accept(":");
    expect("%}");
    const bool outer = std::exchange(inLoop_, true);
    statement.body = parseBody({"else", "endfor"});
    inLoop_ = outer && !statement.recursive;
    if (take().spelling == "else")
      statement.otherwise = parseBlock("endfor");
    inLoop_ = outer;
  }

  /// `with a = x, b = y` is a scope that starts with `set a, b = x, y`.
  void parseWith(Statement &statement) {
    Slice<Node> targets;
    Slice<Node> values;
    while (peek().spelling != "%}") {
      if (!targets.empty())
        expect(",");
      targets.push(parseTargets());
      expect("=");
      values.push(parseExpression());
    }
    statement.kind = Kind::Scope;
    statement.body = {
        make(Statement{Kind::Set, statement.line, node(Expression::Kind::Tuple, {}, targets),
                       node(Expression::Kind::Tuple, {}, values)})};
    statement.body.append(parseBlock("endwith"));
  }

  Node parseTargets() {
    const Heap::Level level;
    Slice<Node> targets;
    do {
      if (!targets.empty() && peek().spelling == ")")
        return node(Expression::Kind::Tuple, {}, targets);
      Node target = nullptr;
      if (accept("(")) {
        target = parseTargets();
        expect(")");
      } else {
        target = node(Expression::Kind::Variable, expectName(), {});
        if (accept("."))
          target = node(Expression::Kind::Attribute, expectName(), {target});
      }
      targets.push(target);
    } while (accept(","));
    return targets.size() == 1 ? targets[0] : node(Expression::Kind::Tuple, {}, targets);
  }

  /// The text of a block, through the filters that come before it.
  Node parseCapture(bool filtered, std::string_view ending) {
    Expression *capture = make(Expression{Expression::Kind::Capture});
    Node value = capture;
    for (; filtered; filtered = accept("|"))
      value = parseFilter(value);
    capture->body = parseBlock(ending);
    return value;
  }

  Slice<Node> parseParameters() {
    Slice<Node> parameters;
    parseList(")", [&] {
      const std::string_view name = expectName();
      parameters.push(named(name, accept("=") ? parseExpression() : literal(Undefined{name})));
    });
    return parameters;
  }

  Node parseMacro(std::string_view name, Slice<Node> parameters, std::string_view ending) {
    const bool outer = std::exchange(inLoop_, false);
    const Body body = parseBlock(ending);
    inLoop_ = outer;
    return make(Expression{Expression::Kind::Macro, name, parameters, {}, body});
  }

  /// The block becomes a macro, which the call gets as `caller`.
  Node parseCallBlock() {
    const Slice<Node> parameters = accept("(") ? parseParameters() : Slice<Node>();
    Expression call = *parseExpression();
    if (call.kind != Expression::Kind::Call)
      fail("'call' must be followed by a call");
    call.operands.push(named("caller", parseMacro("caller", parameters, "endcall")));
    return make(call);
  }

  bool inLoop_ = false;
};

} // namespace

Body parse(Slice<Lexeme> lexemes, int &line) {
  return StatementParser(lexemes, line).parseBody({});
}

} // namespace rlx::jinja
