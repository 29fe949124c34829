#include "tools/server/Field.h"

#include <fmt/format.h>

namespace rlxc::server {

void checkJsonSize(std::string_view body) {
  constexpr size_t kMaxValues = 2'000'000;
  constexpr size_t kMaxKeys = 20'000;
  size_t values = 0;
  std::vector<size_t> keys = {0};
  bool quoted = false;
  for (size_t at = 0; at < body.size(); ++at) {
    const char character = body[at];
    if (character == '"')
      quoted = !quoted;
    else if (quoted)
      at += character == '\\';
    else if (character == '{')
      keys.push_back(0);
    else if (character == '}' && keys.size() > 1)
      keys.pop_back();
    else if (character == ':')
      ++keys.back();
    values += !quoted && (character == ',' || character == '[' || character == '{');
    if (values > kMaxValues || keys.back() > kMaxKeys)
      throw Refusal(413, fmt::format("the body has more than {} values, or an object with more "
                                     "than {} keys",
                                     kMaxValues, kMaxKeys));
  }
}

Field Field::parse(std::string_view body) {
  checkJsonSize(body);
  Field root(std::make_shared<Json>(rlx::parseJson<Json>(body, "the body")), "");
  root.object();
  return root;
}

Field Field::operator[](std::string_view key) {
  static const Json absent;
  const std::string &name = *asked_.emplace(key).first;
  const Json &member = *this && object().contains(name) ? json()[name] : absent;
  return {{value_, &member}, path_.empty() ? name : path_ + '.' + name};
}

void Field::refuseOthers(std::initializer_list<std::string_view> harmless) const {
  if (*this)
    for (const auto &[key, value] : object().get_ref<const Json::object_t &>())
      if (!value.is_null() && !asked_.contains(key) && std::ranges::count(harmless, key) == 0)
        Field(*this)[key.substr(0, 100)].refuse("is not supported. Leave it out.");
}

void Field::allowOnly(const Json &value) const {
  if (*this && json() != value)
    refuse("is supported only as " + toText(value));
}

std::vector<Field> Field::items() const {
  if (*this && !json().is_array())
    refuse("must be a list");
  std::vector<Field> items;
  for (const Json &item : json())
    items.push_back(Field({value_, &item}, fmt::format("{}[{}]", path_, items.size())));
  return items;
}

std::vector<Field> Field::oneOrMany() const {
  return *this && !json().is_array() ? std::vector{*this} : items();
}

std::optional<bool> Field::flag() const {
  if (!*this)
    return std::nullopt;
  if (!json().is_boolean())
    refuse("must be true or false");
  return json().get<bool>();
}

std::optional<int64_t> Field::integer(int64_t least, int64_t most) const {
  if (!*this)
    return std::nullopt;
  if (!json().is_number_integer() || (json().is_number_unsigned() && json().get<int64_t>() < 0) ||
      json().get<int64_t>() < least || json().get<int64_t>() > most)
    refuse(fmt::format("must be a whole number from {} to {}", least, most));
  return json().get<int64_t>();
}

std::optional<float> Field::number() const {
  if (!*this)
    return std::nullopt;
  if (!json().is_number())
    refuse("must be a number");
  return json().get<float>();
}

const std::string &Field::text() const {
  if (!json().is_string())
    refuse("must be a string");
  return json().get_ref<const std::string &>();
}

const std::string &Field::oneOf(std::initializer_list<std::string_view> words) const {
  if (!json().is_string() || std::ranges::count(words, text()) == 0)
    refuse(fmt::format("must be \"{}\"", fmt::join(words, "\" or \"")));
  return text();
}

const Json &Field::object() const {
  if (!json().is_object())
    refuse("must be an object");
  return json();
}

void Field::refuse(std::string_view reason) const {
  throw Refusal(400, fmt::format("{} {}", path_.empty() ? "the body" : path_, reason), path_);
}

std::string toText(const Json &json) {
  return json.dump(-1, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
}

} // namespace rlxc::server
