#include "compiler/import/gguf/GgufKeys.h"

#include "runtime/support/Json.h"

#include <fmt/core.h>

#include <cmath>

namespace rlxc {

rlx::Json GgufKeys::any(const std::string &key) {
  return metadata_.values().value(note(key), rlx::Json());
}

int64_t GgufKeys::size(const std::string &key, std::optional<int64_t> fallback, int64_t most) {
  return checked(key, find<int64_t>(key).value_or(fallback.value_or(0)), 1, most);
}

int64_t GgufKeys::count(const std::string &key, int64_t most) {
  return checked(key, find<int64_t>(key).value_or(0), 0, most);
}

std::vector<int64_t> GgufKeys::sizes(const std::string &key, int64_t layers,
                                     std::optional<int64_t> fallback) {
  if (!any(key).is_array())
    return std::vector<int64_t>(layers, size(key, fallback));
  auto values = metadata_.require<std::vector<int64_t>>(note(key));
  if (std::ssize(values) != layers)
    reject(key, fmt::format("there are {} layers", layers));
  for (const int64_t value : values)
    checked(key, value, 1, INT32_MAX);
  return values;
}

void GgufKeys::expect(const std::string &key, double expected, std::string_view meaning) {
  const double value = find<double>(key).value_or(0);
  if (value != 0 && std::abs(value - expected) > 1e-7 * expected)
    reject(key, fmt::format("only {} is supported, which is {}", meaning, expected));
}

void GgufKeys::rejectUnread() const {
  for (const auto &[key, value] : metadata_.values().items())
    if (key.starts_with(prefix_) && !read_.contains(key) && value != 0 && value != false)
      metadata_.reject(key, "that is not supported, and it may change the model's results");
}

int64_t GgufKeys::checked(const std::string &key, int64_t value, int64_t least,
                          int64_t most) const {
  if (value < least || value > most)
    reject(key, fmt::format("it must be a whole number from {} to {}", least, most));
  return value;
}

} // namespace rlxc
