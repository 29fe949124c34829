#pragma once

#include <nlohmann/json_fwd.hpp>

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace rlxc::models {

/// A checked view of an object in `config.json`. A fallback stands in for an omitted key, and
/// without one the key is required. Every error names the key and its value.
class Config {
public:
  static constexpr double kLeast = 1e-9;

  explicit Config(const nlohmann::json &root);

  /// What errors call the config: "config.json", unless it was worked out from a GGUF file.
  std::string_view source() const { return source_; }

  /// Whether the key is there, even as null.
  bool contains(std::string_view key) const;
  /// Whether the key is there and not null.
  bool isSet(std::string_view key) const;
  bool empty() const;
  std::vector<std::string> keys() const;

  /// The object under a key; an empty one if it is not set.
  Config child(std::string_view key) const;
  /// A whole number from `least` to `most`.
  int64_t size(std::string_view key, std::optional<int64_t> fallback, int64_t most,
               int64_t least = 1) const;
  /// A whole number from 0 to `most`, where null is 0.
  int64_t count(std::string_view key, int64_t fallback, int64_t most) const;
  /// A number from `least` up to a bound that keeps products of two finite in f32.
  double number(std::string_view key, std::optional<double> fallback, double least = kLeast) const;
  /// A list of `count` such numbers.
  std::vector<double> numbers(std::string_view key, size_t count) const;
  /// A number, where null means "none".
  std::optional<double> numberOrNull(std::string_view key, std::optional<double> fallback) const;
  /// Null is false, as it is in Python.
  bool flag(std::string_view key, bool fallback) const;
  std::string text(std::string_view key) const;
  std::vector<std::string> texts(std::string_view key) const;

  /// The meaning of a string that must be one of `options`.
  template <class T>
  T choice(std::string_view key,
           std::initializer_list<std::pair<std::string_view, T>> options) const {
    const std::string value = text(key);
    std::string names;
    for (const auto &[name, meaning] : options) {
      if (name == value)
        return meaning;
      names += (names.empty() ? "" : ", ") + std::string(name);
    }
    reject(key, "the supported values are " + names);
  }

  /// Fails with "SOURCE sets KEY to VALUE, but REASON".
  [[noreturn]] void reject(std::string_view key, std::string_view reason) const;

private:
  /// Null for an omitted key.
  const nlohmann::json &at(std::string_view key) const;

  const nlohmann::json *object_;
  std::string_view source_;
  std::string prefix_;
};

} // namespace rlxc::models
