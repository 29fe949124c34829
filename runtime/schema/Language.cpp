#include "runtime/schema/Language.h"

#include "runtime/support/Fail.h"
#include "runtime/text/Utf8.h"

#include <algorithm>
#include <map>
#include <set>

namespace rlx::schema {
namespace {

using Key = std::vector<int>;

/// Builds the states that can be reached from `start`. `visit(key, edge)` calls
/// `edge(first, last, next key)` for each way on, and returns whether the state accepts.
template <class Visit> Language explore(const Key &start, Budget &budget, Visit visit) {
  Language result;
  std::map<Key, int> numbers = {{start, 0}};
  std::vector<const Key *> keys = {&numbers.begin()->first};
  while (result.states.size() < keys.size()) {
    Language::State state;
    state.accepts = visit(*keys[result.states.size()], [&](char32_t first, char32_t last, Key key) {
      budget.spend(2 + key.size());
      const auto [found, isNew] = numbers.emplace(std::move(key), keys.size());
      if (isNew)
        keys.push_back(&found->first);
      state.edges.push_back({first, last, found->second});
    });
    result.states.push_back(std::move(state));
  }
  return result;
}

int compare(int left, int right) { return (left > right) - (left < right); }

} // namespace

void Budget::spend(size_t steps) {
  constexpr size_t kMostSteps = 2'000'000;
  spent_ += std::min(steps, kMostSteps + 1);
  if (spent_ > kMostSteps)
    fail("it is too large to enforce, past the limit of {} steps. Lower its bounds on lengths, or "
         "simplify its patterns and alternatives.",
         kMostSteps);
}

Language Language::anyOf(const std::vector<std::string> &texts) {
  Language result{{{}}};
  for (std::string_view text : texts) {
    size_t at = 0;
    for (; !text.empty(); text.remove_prefix(firstCharacter(text).size())) {
      const char32_t code = codePoint(firstCharacter(text));
      result.states[at].edges.push_back({code, code, static_cast<int>(result.states.size())});
      at = result.states.size();
      result.states.emplace_back();
    }
    result.states[at].accepts = true;
  }
  return result;
}

Language Language::ofLength(size_t least, size_t most, Budget &budget) {
  return explore({0}, budget, [&](const Key &key, auto edge) {
    const size_t length = key[0];
    if (length < most)
      edge(0, kLastCharacter, {key[0] + (length < least || most != SIZE_MAX)});
    return length >= least;
  });
}

Language Language::beyond(std::string_view bound, bool above, bool orEqual, Budget &budget) {
  const int boundSign = bound.starts_with('-') ? -1 : 1;
  bound.remove_prefix(boundSign < 0);
  const int whole = std::min(bound.find('.'), bound.size());
  std::string digits(bound);
  std::erase(digits, '.');
  const int length = digits.size();
  const int lastNonZero = digits.find_last_not_of('0');

  // `order` compares the magnitudes over the `place` digits so far.
  enum { Sign, InFraction, Place, Order, NonZero };
  return explore({1, 0, 0, 0, 0}, budget, [&](const Key &key, auto edge) {
    const int place = key[Place];
    const int order = !key[InFraction] && place != whole ? compare(place, whole) : key[Order];
    if (place == 0)
      edge('-', '-', {-1, 0, 0, 0, 0});
    else if (!key[InFraction])
      edge('.', '.', {key[Sign], 1, whole, order, key[NonZero]});
    for (char32_t digit = '0'; digit <= '9'; ++digit)
      edge(digit, digit,
           {key[Sign], key[InFraction], std::min(place + 1, key[InFraction] ? length : whole + 1),
            key[Order] ? key[Order] : compare(digit, place < length ? digits[place] : '0'),
            key[NonZero] || digit != '0'});
    const int magnitude = order == 0 && place <= lastNonZero ? -1 : order;
    const int sign = key[Sign] * key[NonZero];
    const int otherSign = lastNonZero < 0 ? 0 : boundSign;
    const int result = sign == otherSign ? sign * magnitude : compare(sign, otherSign);
    return result == 0 ? orEqual : (result > 0) == above;
  });
}

Language Language::multiplesOf(int factor, Budget &budget) {
  return explore({0}, budget, [&](const Key &key, auto edge) {
    edge('-', '-', key);
    for (int digit = 0; digit < 10; ++digit)
      edge('0' + digit, '0' + digit, {static_cast<int>((int64_t{key[0]} * 10 + digit) % factor)});
    return key[0] == 0;
  });
}

Language Language::intersect(const Language &other, Budget &budget) const {
  return explore({0, 0}, budget, [&](const Key &key, auto edge) {
    const State &left = states[key[0]];
    const State &right = other.states[key[1]];
    budget.spend(left.edges.size() * right.edges.size() / 16);
    for (const Edge &a : left.edges)
      for (const Edge &b : right.edges)
        if (a.first <= b.last && b.first <= a.last)
          edge(std::max(a.first, b.first), std::min(a.last, b.last), {a.to, b.to});
    return left.accepts && right.accepts;
  });
}

Language Language::complement(Budget &budget) const {
  return explore({0}, budget, [&](const Key &key, auto edge) {
    std::vector<Edge> edges;
    std::set<char32_t> cuts = {kLastCharacter + 1};
    for (const int state : key)
      for (const Edge &found : states[state].edges) {
        edges.push_back(found);
        cuts.insert({found.first, found.last + 1});
      }
    cuts.erase(0);
    budget.spend(cuts.size() * edges.size() / 16);
    char32_t first = 0;
    for (const char32_t cut : cuts) {
      std::set<int> next;
      for (const Edge &found : edges)
        if (found.first <= first && first <= found.last)
          next.insert(found.to);
      edge(first, cut - 1, Key(next.begin(), next.end()));
      first = cut;
    }
    return std::ranges::none_of(key, [&](int state) { return states[state].accepts; });
  });
}

bool Language::contains(std::string_view text) const {
  std::set<int> current = {0};
  for (; !text.empty(); text.remove_prefix(firstCharacter(text).size())) {
    const char32_t code = codePoint(firstCharacter(text));
    std::set<int> next;
    for (const int state : current)
      for (const Edge &edge : states[state].edges)
        if (edge.first <= code && code <= edge.last)
          next.insert(edge.to);
    current = std::move(next);
  }
  return std::ranges::any_of(current, [&](int state) { return states[state].accepts; });
}

} // namespace rlx::schema
