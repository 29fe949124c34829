#include "runtime/schema/Language.h"
#include "runtime/support/Fail.h"
#include "runtime/text/Utf8.h"

#include <algorithm>
#include <charconv>
#include <set>

namespace rlx::schema {
namespace {

using Ranges = std::vector<std::pair<char32_t, char32_t>>;

Ranges allBut(Ranges ranges) {
  std::ranges::sort(ranges);
  Ranges rest;
  char32_t next = 0;
  for (const auto &[first, last] : ranges) {
    if (next < first)
      rest.emplace_back(next, first - 1);
    next = std::max<char32_t>(next, last + 1);
  }
  if (next <= kLastCharacter)
    rest.emplace_back(next, kLastCharacter);
  return rest;
}

/// Thompson's construction. Each method reads a part of the pattern, adds its moves from the node
/// `from` but none into it, and returns the node where they end.
class PatternReader {
public:
  PatternReader(std::string_view pattern, Budget &budget) : rest_(pattern), budget_(budget) {}

  Language read() {
    // A lookahead at the very start is a second pattern for the same text.
    std::vector<Language> conditions;
    const bool looksAhead = rest_.starts_with("^(?=") || rest_.starts_with("^(?!");
    rest_.remove_prefix(looksAhead);
    while (looksAhead && (rest_.starts_with("(?=") || rest_.starts_with("(?!"))) {
      const bool negated = rest_[2] == '!';
      rest_.remove_prefix(3);
      const int start = add();
      const Language ahead = language(start, anything(alternatives(start)));
      expect(")");
      conditions.push_back(negated ? ahead.complement(budget_) : ahead);
    }
    const int start = add();
    const int end = looksAhead ? sequence(start) : alternatives(anything(start));
    if (!rest_.empty())
      refuse();
    Language result = language(start, anything(end));
    for (const Language &condition : conditions)
      result = result.intersect(condition, budget_);
    return result;
  }

private:
  struct Node {
    std::vector<Language::Edge> edges;
    /// Empty moves, each with the anchor that it needs: '^', '$' or 0.
    std::vector<std::pair<int, char>> skips;
  };

  [[noreturn]] void refuse() const {
    fail("it is malformed, or uses what cannot be enforced, {}",
         rest_.empty() ? "at its end" : fmt::format("before '{:.20}'", rest_));
  }
  bool take(std::string_view text) {
    const bool found = rest_.starts_with(text);
    rest_.remove_prefix(found ? text.size() : 0);
    return found;
  }
  void expect(std::string_view text) {
    if (!take(text))
      refuse();
  }
  uint32_t number(int base, size_t digits = 0) {
    const std::string_view text = digits ? rest_.substr(0, digits) : rest_;
    uint32_t value = 0;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), value, base);
    if (error != std::errc() || end < text.begin() + digits)
      refuse();
    rest_.remove_prefix(end - text.begin());
    return value;
  }

  int add() {
    budget_.spend(2);
    nodes_.emplace_back();
    return nodes_.size() - 1;
  }
  int skip(int from, int to, char anchor = 0) {
    nodes_[from].skips.emplace_back(to, anchor);
    return to;
  }
  int anything(int from) {
    const int loop = skip(from, add());
    nodes_[loop].edges.push_back({0, kLastCharacter, loop});
    return loop;
  }

  int alternatives(int from) {
    if (++depth_ > 64)
      fail("it nests deeper than the limit of 64 groups");
    const int end = add();
    do
      skip(sequence(from), end);
    while (take("|"));
    --depth_;
    return end;
  }

  int sequence(int from) {
    while (!rest_.empty() && rest_[0] != '|' && rest_[0] != ')')
      from = repetition(from);
    return from;
  }

  int repetition(int from) {
    const std::string_view source = rest_;
    int start = skip(from, add());
    int end = atom(start);
    const auto [least, most] = bounds();
    const std::string_view after = rest_;
    const int exit = add();
    if (least == 0)
      skip(from, exit);
    for (size_t count = 1; count <= most; ++count) {
      if (count >= least)
        skip(end, exit);
      if (count >= least && most == SIZE_MAX)
        skip(end, start);
      if (count == most || (count >= least && most == SIZE_MAX))
        break;
      budget_.spend((source.size() - after.size()) / 8);
      rest_ = source;
      start = skip(end, add());
      end = atom(start);
    }
    rest_ = after;
    return exit;
  }

  std::pair<size_t, size_t> bounds() {
    size_t least = 0;
    size_t most = SIZE_MAX;
    if (take("{")) {
      least = number(10);
      if (!take(","))
        most = least;
      else if (!rest_.starts_with('}'))
        most = number(10);
      expect("}");
    } else if (take("+")) {
      least = 1;
    } else if (take("?")) {
      most = 1;
    } else if (!take("*")) {
      return {1, 1};
    }
    take("?"); // A lazy repetition matches the same texts.
    return {least, most};
  }

  int atom(int from) {
    if (const char anchor = rest_[0]; take("^") || take("$"))
      return skip(from, add(), anchor);
    if (take("(")) {
      const bool looksBehind = rest_.starts_with("?<=") || rest_.starts_with("?<!");
      if (!looksBehind && (take("?<") || take("?P<")))
        rest_.remove_prefix(rest_.find('>') + 1);
      else
        take("?:");
      const int end = alternatives(from);
      expect(")");
      return end;
    }
    if (std::string_view("*+?").find(rest_[0]) != std::string_view::npos)
      refuse();
    const Ranges ranges = take(".")   ? allBut({{'\n', '\n'}, {'\r', '\r'}, {0x2028, 0x2029}})
                          : take("[") ? bracket()
                                      : character();
    const int end = add();
    for (const auto &[first, last] : ranges)
      nodes_[from].edges.push_back({first, last, end});
    return end;
  }

  Ranges bracket() {
    const bool negated = take("^");
    Ranges ranges;
    while (!take("]")) {
      Ranges item = character();
      const auto isOne = [](const Ranges &r) { return r.size() == 1 && r[0].first == r[0].second; };
      if (isOne(item) && !rest_.starts_with("-]") && take("-")) {
        const Ranges last = character();
        if (!isOne(last) || last[0].first < item[0].first)
          refuse();
        item[0].second = last[0].first;
      }
      ranges.insert(ranges.end(), item.begin(), item.end());
    }
    return allBut(negated ? ranges : allBut(ranges));
  }

  Ranges character() {
    const bool escaped = take("\\");
    if (rest_.empty())
      refuse();
    char32_t code = codePoint(firstCharacter(rest_));
    rest_.remove_prefix(firstCharacter(rest_).size());
    if (!escaped || code > 127 || !std::isalnum(code))
      return {{code, code}};
    static const std::pair<char32_t, Ranges> kClasses[] = {
        {'d', {{'0', '9'}}},
        {'w', {{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}}},
        {'s',
         {{'\t', '\r'},
          {' ', ' '},
          {0xA0, 0xA0},
          {0x1680, 0x1680},
          {0x2000, 0x200A},
          {0x2028, 0x2029},
          {0x202F, 0x202F},
          {0x205F, 0x205F},
          {0x3000, 0x3000},
          {0xFEFF, 0xFEFF}}}};
    for (const auto &[letter, ranges] : kClasses)
      if ((code | 0x20) == letter)
        return code == letter ? ranges : allBut(ranges);
    if (const size_t at = std::string_view("tnvfr").find(code); at != std::string_view::npos)
      code = '\t' + at;
    else if (code == 'x' || code == 'u')
      code = number(16, code == 'x' ? 2 : 4);
    else
      refuse();
    return {{code, code}};
  }

  /// Removes the empty moves. A state is the start, or a node that a character leads to.
  Language language(int start, int end) {
    Language result;
    std::vector<int> sources = {start};
    std::vector<int> numbers(nodes_.size(), -1);
    while (result.states.size() < sources.size()) {
      const int source = sources[result.states.size()];
      Language::State &state = result.states.emplace_back();
      std::set<std::pair<int, bool>> seen;
      for (std::vector<std::pair<int, bool>> open = {{source, false}}; !open.empty();) {
        const auto [node, ended] = open.back();
        open.pop_back();
        if (!seen.emplace(node, ended).second)
          continue;
        budget_.spend(1 + nodes_[node].edges.size());
        state.accepts |= node == end;
        for (const auto &[to, anchor] : nodes_[node].skips)
          if (anchor != '^' || source == start)
            open.emplace_back(to, ended || anchor == '$');
        if (ended)
          continue;
        for (const Language::Edge &edge : nodes_[node].edges) {
          if (numbers[edge.to] < 0) {
            numbers[edge.to] = sources.size();
            sources.push_back(edge.to);
          }
          state.edges.push_back({edge.first, edge.last, numbers[edge.to]});
        }
      }
    }
    return result;
  }

  std::string_view rest_;
  Budget &budget_;
  std::vector<Node> nodes_;
  int depth_ = 0;
};

std::string ipv6Pattern() {
  const std::string group = "[0-9a-fA-F]{1,4}";
  const auto upTo = [&](int count) {
    return count == 0 ? "" : fmt::format("({0}(:{0}){{0,{1}}})?", group, count - 1);
  };
  std::string pattern = fmt::format("{0}(:{0}){{7}}|::{1}", group, upTo(7));
  for (int before = 1; before <= 7; ++before)
    pattern += fmt::format("|({}:){{{}}}:{}", group, before, upTo(7 - before));
  return pattern;
}

} // namespace

Language Language::search(std::string_view pattern, Budget &budget) {
  return PatternReader(pattern, budget).read();
}

std::string patternOfFormat(std::string_view format) {
  const std::string fourth = "(0[48]|[2468][048]|[13579][26])";
  const std::string date =
      R"(((\d{3}[1-9]|\d\d[1-9]0|\d[1-9]00|[1-9]000)-((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|)"
      R"((0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|(\d\d)" +
      fourth + "|" + fourth + "00)-02-29)";
  const std::string minute = R"(([01]\d|2[0-3]):[0-5]\d)";
  const std::string time = minute + R"(:[0-5]\d(\.\d{1,9})?(Z|[+-])" + minute + ")";
  const std::string clock = R"(T(\d+H(\d+M(\d+S)?)?|\d+M(\d+S)?|\d+S))";
  const std::string label = "[a-zA-Z0-9]([a-zA-Z0-9-]{0,61}[a-zA-Z0-9])?";
  const std::string octet = R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))";
  const std::string atom = R"([\w!#$%&'*+/=?^`{|}~-]+)";
  const std::string inPath = R"(([\w.~!$&'()*+,;=:@-]|%[0-9a-fA-F]{2}))";
  const std::string inQuery = "(" + inPath + "|[/?])*";
  const std::pair<std::string_view, std::string> patterns[] = {
      {"date", date},
      {"time", time},
      {"date-time", date + "T" + time},
      {"duration",
       R"(P((\d+Y(\d+M(\d+D)?)?|\d+M(\d+D)?|\d+D)()" + clock + ")?|" + clock + "|\\d+W)"},
      {"email", atom + "(\\." + atom + ")*@" + label + "(\\." + label + ")+"},
      {"hostname", label + "(\\." + label + ")*"},
      {"ipv4", octet + "(\\." + octet + "){3}"},
      {"ipv6", ipv6Pattern()},
      {"uri", R"([a-zA-Z][a-zA-Z0-9+.-]*:(//[\w.~-]+(:\d{1,5})?|)" + inPath + "+)(/" + inPath +
                  "*)*(\\?" + inQuery + ")?(#" + inQuery + ")?"},
      {"uuid", "[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"}};
  for (const auto &[name, pattern] : patterns)
    if (name == format)
      return "^(" + pattern + ")$";
  return {};
}

} // namespace rlx::schema
