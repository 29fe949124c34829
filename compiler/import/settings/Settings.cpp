#include "compiler/import/settings/Settings.h"

#include "runtime/support/Fail.h"

#include <cmath>

namespace fs = std::filesystem;

namespace rlxc {

using rlx::Json;

bool isPresent(const fs::path &path) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(path, ignored));
}

Settings Settings::read(const fs::path &file) {
  return {file.string(), isPresent(file) ? rlx::readJsonObject(file) : Json::object()};
}

std::optional<Settings> Settings::ofProcessor(const fs::path &folder,
                                              std::initializer_list<const char *> keys,
                                              std::initializer_list<const char *> files) {
  const Settings joint = read(folder / "processor_config.json");
  for (const char *key : keys)
    if (joint.has(key))
      return joint.section(key);
  for (const char *file : files)
    if (isPresent(folder / file))
      return read(folder / file);
  return std::nullopt;
}

const Json &Settings::operator[](const char *key) const {
  static const Json kAbsent;
  const auto found = json_.find(key);
  return found == json_.end() ? kAbsent : *found;
}

void Settings::addDefaults(const char *json) {
  const Json defaults = rlx::parseJson(json, "the defaults");
  json_.insert(defaults.begin(), defaults.end());
}

void Settings::refuse(const char *key, std::string_view problem) const {
  rlx::fail("{} has \"{}\": {:.200}, {}", file_, key, (*this)[key].dump(-1, ' ', true), problem);
}

void Settings::failExpected(const char *key, std::string_view what) const {
  refuse(key, fmt::format("where {} was expected", what));
}

bool Settings::flag(const char *key) const {
  if (has(key) && !(*this)[key].is_boolean())
    failExpected(key, "true or false");
  return (*this)[key] == true;
}

std::string Settings::text(const char *key) const {
  if (has(key) && !(*this)[key].is_string())
    failExpected(key, "a string");
  return has(key) ? (*this)[key].get<std::string>() : "";
}

Settings Settings::section(const char *key) const {
  if (has(key) && !(*this)[key].is_object())
    failExpected(key, "an object");
  return {file_, has(key) ? (*this)[key] : Json::object()};
}

double Settings::number(const char *key, std::optional<double> fallback) const {
  return fallback && !has(key) ? *fallback : numberIn(key, (*this)[key]);
}

int Settings::integer(const char *key, int least, int most, std::optional<int> fallback) const {
  return fallback && !has(key) ? *fallback : integerIn(key, (*this)[key], least, most);
}

double Settings::numberIn(const char *key, const Json &value) const {
  if (!value.is_number() || std::abs(value.get<double>()) >= 1e9)
    failExpected(key, "a number below a billion");
  return value;
}

int Settings::integerIn(const char *key, const Json &value, int least, int most) const {
  const double number = value.is_number() ? value.get<double>() : NAN;
  if (number != std::floor(number) || number < least || number > most)
    failExpected(key, fmt::format("a whole number from {} to {}", least, most));
  return number;
}

} // namespace rlxc
