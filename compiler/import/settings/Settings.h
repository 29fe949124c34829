#pragma once

#include "runtime/support/Json.h"

#include <optional>
#include <string>

namespace rlxc {

/// A broken link counts, so that reading it fails instead of the file being left out.
bool isPresent(const std::filesystem::path &path);

/// An object in one of a checkpoint's JSON files, whose errors name the file and the key.
class Settings {
public:
  /// An absent file is an empty object.
  static Settings read(const std::filesystem::path &file);
  /// A part of the processor. transformers 5 writes it under one of `keys` in
  /// processor_config.json, and before that it was the first of `files` that is there.
  static std::optional<Settings> ofProcessor(const std::filesystem::path &folder,
                                             std::initializer_list<const char *> keys,
                                             std::initializer_list<const char *> files);

  const std::string &file() const { return file_; }
  const rlx::Json &json() const { return json_; }
  /// Null if the key is absent.
  const rlx::Json &operator[](const char *key) const;
  bool has(const char *key) const { return !(*this)[key].is_null(); }

  /// Fills in the keys that are absent. One that is null stays so, as in transformers.
  void addDefaults(const char *json);

  /// `problem` follows the key and its value.
  [[noreturn]] void refuse(const char *key, std::string_view problem) const;
  [[noreturn]] void failExpected(const char *key, std::string_view what) const;

  // Null counts as false, empty or the fallback.
  bool flag(const char *key) const;
  std::string text(const char *key) const;
  Settings section(const char *key) const;
  double number(const char *key, std::optional<double> fallback = {}) const;
  int integer(const char *key, int least, int most, std::optional<int> fallback = {}) const;

  // The same for `value`, which is a part of that of `key`.
  double numberIn(const char *key, const rlx::Json &value) const;
  int integerIn(const char *key, const rlx::Json &value, int least, int most) const;

private:
  Settings(std::string file, rlx::Json json) : file_(std::move(file)), json_(std::move(json)) {}

  std::string file_;
  rlx::Json json_;
};

} // namespace rlxc
