#pragma once

#include "runtime/schema/Language.h"

#include <cstdint>
#include <map>
#include <tuple>

namespace rlx::schema {

/// Bytes from this one up occur in no UTF-8, so they can stand for control tokens.
inline constexpr uint8_t kFirstMarker = 0xF8;

/// The most characters in a plain token: one of whole characters that a JSON string takes as they
/// are. Nearly all of a vocabulary is plain.
inline constexpr size_t kPlainLength = 16;

using Node = int32_t;

/// A context-free grammar over bytes, as a network. A rule is the node that it starts from, and is
/// done at kEnd. No rule may call itself before it has read a byte.
///
/// The methods that add a path return its last node, which is a new one unless `to` is given.
class Grammar {
public:
  static constexpr Node kNew = -1;
  static constexpr Node kEnd = 0;
  static constexpr Node kStart = 1;

  enum class Move : uint8_t { Byte, Skip, Call };
  struct Edge {
    Move move;
    uint8_t first;
    uint8_t last;
    Node rule;
    Node to;
  };
  struct State {
    std::vector<Edge> edges;
    /// Whether every plain token may come next, which spares a matcher from trying each.
    bool takesPlain = false;
  };
  enum class Escapes : bool { None, Json };

  Node add();
  Node skip(Node from, Node to = kNew) { return link(from, {Move::Skip, 0, 0, kEnd, to}); }
  Node call(Node from, Node rule, Node to = kNew) {
    return link(from, {Move::Call, 0, 0, rule, to});
  }
  Node bytes(Node from, std::string_view text, Node to = kNew);
  /// A rule for the texts of a language. A character has one spelling, the shortest.
  Node rule(const Language &language, Escapes escapes = Escapes::None);
  /// The same for a pattern of the program's own, which must match the whole text.
  Node rule(const std::string &pattern);
  /// A rule for any characters in any spelling. A `most` of SIZE_MAX is no bound.
  Node characters(size_t least, size_t most, Escapes escapes);

  /// Removes each edge after which a rule cannot be done, so that a matcher meets no dead end.
  void trim();
  /// After trim(), whether a rule has no text at all.
  bool isEmpty(Node rule) const { return states_[rule].edges.empty(); }
  const State &operator[](Node node) const { return states_[node]; }

  Budget budget;

private:
  Node link(Node from, Edge edge);
  Node range(Node from, uint8_t first, uint8_t last, Node to = kNew) {
    return link(from, {Move::Byte, first, last, kEnd, to});
  }
  void utf8(Node from, char32_t first, char32_t last);
  Node oneOf(char32_t first, char32_t last, Escapes escapes);

  std::vector<State> states_{2};
  std::map<std::string, Node> patterns_;
  std::map<std::tuple<char32_t, char32_t, Escapes>, Node> ranges_;
  std::map<std::tuple<size_t, size_t, Escapes>, Node> runs_;
};

inline bool needsEscape(char32_t code) { return code < 0x20 || code == '"' || code == '\\'; }
/// How a JSON string spells a byte.
std::string escape(char byte);

} // namespace rlx::schema
