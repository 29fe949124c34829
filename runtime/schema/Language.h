#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace rlx::schema {

inline constexpr char32_t kLastCharacter = 0x10FFFF;

/// Counts the steps that go into one grammar, and throws once they are too many.
class Budget {
public:
  void spend(size_t steps);

private:
  size_t spent_ = 0;
};

/// A regular language over code points, as an automaton without empty moves. It starts in state 0.
struct Language {
  struct Edge {
    char32_t first;
    char32_t last;
    int to;
  };
  struct State {
    std::vector<Edge> edges;
    bool accepts = false;
  };
  std::vector<State> states;

  /// The texts in which an ECMAScript pattern finds a match. What is not regular in it throws.
  static Language search(std::string_view pattern, Budget &budget);
  static Language anyOf(const std::vector<std::string> &texts);
  /// A `most` of SIZE_MAX is no bound.
  static Language ofLength(size_t least, size_t most, Budget &budget);
  /// The numerals without an exponent that are above `bound`, or else below it, which is one too.
  static Language beyond(std::string_view bound, bool above, bool orEqual, Budget &budget);
  static Language multiplesOf(int factor, Budget &budget);

  Language intersect(const Language &other, Budget &budget) const;
  Language complement(Budget &budget) const;
  bool contains(std::string_view text) const;
};

/// A pattern for a value of the keyword "format", or an empty one if it is not known.
std::string patternOfFormat(std::string_view format);

} // namespace rlx::schema
