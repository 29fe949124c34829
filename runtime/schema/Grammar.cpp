#include "runtime/schema/Grammar.h"

#include "runtime/text/Utf8.h"

#include <fmt/core.h>

namespace rlx::schema {

std::string escape(char byte) {
  if (!needsEscape(static_cast<uint8_t>(byte)))
    return {byte};
  const size_t at = std::string_view("\"\\\b\f\n\r\t").find(byte);
  return at == std::string_view::npos ? fmt::format("\\u{:04x}", int{byte})
                                      : std::string{'\\', "\"\\bfnrt"[at]};
}

Node Grammar::add() {
  budget.spend(1);
  states_.emplace_back();
  return states_.size() - 1;
}

Node Grammar::link(Node from, Edge edge) {
  budget.spend(1);
  if (edge.to == kNew)
    edge.to = add();
  states_[from].edges.push_back(edge);
  return edge.to;
}

Node Grammar::bytes(Node from, std::string_view text, Node to) {
  if (text.empty())
    return skip(from, to);
  for (const char byte : text.substr(0, text.size() - 1))
    from = range(from, byte, byte);
  return range(from, text.back(), text.back(), to);
}

/// Splits the range until each byte of its encoding is a range of its own.
void Grammar::utf8(Node from, char32_t first, char32_t last) {
  const auto split = [&](char32_t at) {
    const bool inside = first < at && at <= last;
    if (inside) {
      utf8(from, first, at - 1);
      utf8(from, at, last);
    }
    return inside;
  };
  if (split(0x80) || split(0x800) || split(0xD800) || split(0xE000) || split(0x10000) ||
      (first >= 0xD800 && first < 0xE000))
    return;
  for (const char32_t low : {0x3F, 0xFFF, 0x3FFFF})
    if (first >= 0x80 && (first & ~low) != (last & ~low) &&
        (((first & low) != 0 && split((first | low) + 1)) ||
         ((last & low) != low && split(last & ~low))))
      return;
  std::string lower;
  std::string upper;
  appendCharacter(lower, first);
  appendCharacter(upper, last);
  for (size_t index = 0; index < lower.size(); ++index)
    from = range(from, lower[index], upper[index], index + 1 == lower.size() ? kEnd : kNew);
}

Node Grammar::oneOf(char32_t first, char32_t last, Escapes escapes) {
  Node &rule = ranges_[{first, last, escapes}];
  if (rule != kEnd)
    return rule;
  rule = add();
  for (char32_t code = first; escapes == Escapes::Json && code <= last && code <= '\\'; ++code) {
    if (!needsEscape(code))
      continue;
    if (first < code)
      utf8(rule, first, code - 1);
    bytes(rule, escape(code), kEnd);
    first = code + 1;
  }
  if (first <= last)
    utf8(rule, first, last);
  return rule;
}

Node Grammar::rule(const Language &language, Escapes escapes) {
  const Node start = states_.size();
  for (size_t count = 0; count < language.states.size(); ++count)
    add();
  Node from = start;
  for (const Language::State &state : language.states) {
    for (const Language::Edge &edge : state.edges)
      call(from, oneOf(edge.first, edge.last, escapes), start + edge.to);
    if (state.accepts)
      skip(from, kEnd);
    ++from;
  }
  return start;
}

Node Grammar::rule(const std::string &pattern) {
  Node &found = patterns_[pattern];
  if (found == kEnd)
    found = rule(Language::search("^(" + pattern + ")$", budget));
  return found;
}

Node Grammar::characters(size_t least, size_t most, Escapes escapes) {
  Node &start = runs_[{least, most, escapes}];
  if (start != kEnd)
    return start;
  const Node one = add();
  skip(one, oneOf(0, kLastCharacter, escapes));
  if (escapes == Escapes::Json) // Half of a surrogate pair is no character.
    skip(one, rule(R"(\\/|\\u([0-9a-cefA-CEF][0-9a-fA-F]|[dD][0-7]|)"
                   R"([dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F])[0-9a-fA-F]{2})"));
  Node at = start = add();
  for (size_t length = 0;; ++length) {
    states_[at].takesPlain = most - length >= kPlainLength;
    if (length >= least)
      skip(at, kEnd);
    const bool loops = length == least && most == SIZE_MAX;
    if (length < most)
      at = call(at, one, loops ? at : kNew);
    if (loops || length == most)
      return start;
  }
}

void Grammar::trim() {
  // Each edge is listed under both of the nodes that it needs.
  std::vector<std::vector<std::pair<Node, Node>>> waiting(states_.size());
  for (Node from = 0; from < std::ssize(states_); ++from)
    for (const Edge &edge : states_[from].edges) {
      waiting[edge.to].emplace_back(from, edge.rule);
      if (edge.move == Move::Call)
        waiting[edge.rule].emplace_back(from, edge.to);
    }
  std::vector<bool> live(states_.size());
  live[kEnd] = true;
  for (std::vector<Node> open = {kEnd}; !open.empty();) {
    const Node node = open.back();
    open.pop_back();
    for (const auto &[from, other] : waiting[node])
      if (live[other] && !live[from]) {
        live[from] = true;
        open.push_back(from);
      }
  }
  for (State &state : states_)
    std::erase_if(state.edges,
                  [&](const Edge &edge) { return !live[edge.to] || !live[edge.rule]; });
}

} // namespace rlx::schema
