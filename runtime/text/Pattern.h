#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

struct pcre2_real_code_8;

namespace rlx {

/// A literal string or a regular expression to look for in valid UTF-8.
class Pattern {
public:
  Pattern(std::string source, bool regex);

  /// Calls `found` with the ends of each match, from left to right and without overlap.
  void forEachMatch(std::string_view text, const std::function<void(size_t, size_t)> &found) const;

private:
  std::string source_;
  std::shared_ptr<pcre2_real_code_8> code_;
};

} // namespace rlx
