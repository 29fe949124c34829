#include "models/Config.h"

#include "runtime/support/Fail.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>

namespace rlxc::models {

using nlohmann::json;

constexpr double kMost = 1e18;

Config::Config(const json &root)
    : object_(&root), source_(root.contains("from_gguf") ? "its metadata" : "config.json") {}

const json &Config::at(std::string_view key) const {
  static const json null;
  return contains(key) ? object_->at(key) : null;
}

bool Config::contains(std::string_view key) const { return object_->contains(key); }

bool Config::isSet(std::string_view key) const { return !at(key).is_null(); }

bool Config::empty() const { return object_->empty(); }

std::vector<std::string> Config::keys() const {
  std::vector<std::string> names;
  for (const auto &item : object_->items())
    names.push_back(item.key());
  return names;
}

Config Config::child(std::string_view key) const {
  if (isSet(key) && !at(key).is_object())
    reject(key, "it must be an object");
  Config inner = *this;
  inner.object_ = &at(key);
  inner.prefix_ = fmt::format("{}{}.", prefix_, key);
  return inner;
}

int64_t Config::size(std::string_view key, std::optional<int64_t> fallback, int64_t most,
                     int64_t least) const {
  if (fallback && !contains(key))
    return *fallback;
  const double value = at(key).is_number() ? at(key).get<double>() : -1;
  if (value < static_cast<double>(least) || value > static_cast<double>(most) ||
      value != std::floor(value))
    reject(key, fmt::format("it must be a whole number from {} to {}", least, most));
  return static_cast<int64_t>(value);
}

int64_t Config::count(std::string_view key, int64_t fallback, int64_t most) const {
  return contains(key) && !isSet(key) ? 0 : size(key, fallback, most, 0);
}

double Config::number(std::string_view key, std::optional<double> fallback, double least) const {
  if (fallback && !contains(key))
    return *fallback;
  const json &value = at(key);
  if (!value.is_number() || value.get<double>() < least || value.get<double>() > kMost)
    reject(key, fmt::format("it must be a number from {} to {}", least, kMost));
  return value.get<double>();
}

std::vector<double> Config::numbers(std::string_view key, size_t count) const {
  const json &list = at(key);
  const auto fits = [](const json &value) {
    return value.is_number() && value.get<double>() >= kLeast && value.get<double>() <= kMost;
  };
  if (!list.is_array() || list.size() != count || !std::all_of(list.begin(), list.end(), fits))
    reject(key, fmt::format("it must list {} numbers from {} to {}", count, kLeast, kMost));
  return list.get<std::vector<double>>();
}

std::optional<double> Config::numberOrNull(std::string_view key,
                                           std::optional<double> fallback) const {
  if (isSet(key))
    return number(key, std::nullopt);
  return contains(key) ? std::nullopt : fallback;
}

bool Config::flag(std::string_view key, bool fallback) const {
  if (!isSet(key))
    return fallback && !contains(key);
  if (!at(key).is_boolean())
    reject(key, "it must be true or false");
  return at(key).get<bool>();
}

std::string Config::text(std::string_view key) const {
  if (!at(key).is_string())
    reject(key, "it must be a string");
  return at(key).get<std::string>();
}

std::vector<std::string> Config::texts(std::string_view key) const {
  const json &list = at(key);
  if (!list.is_array() || !std::all_of(list.begin(), list.end(), std::mem_fn(&json::is_string)))
    reject(key, "it must be a list of strings");
  return list.get<std::vector<std::string>>();
}

void Config::reject(std::string_view key, std::string_view reason) const {
  constexpr size_t kShown = 120;
  if (!contains(key))
    rlx::fail("{} omits {}{}, but {}", source_, prefix_, key, reason);
  std::string value = at(key).dump(-1, ' ', /*ensure_ascii=*/true, json::error_handler_t::replace);
  if (value.size() > kShown)
    value = value.substr(0, kShown) + "...";
  rlx::fail("{} sets {}{} to {}, but {}", source_, prefix_, key, value, reason);
}

} // namespace rlxc::models
