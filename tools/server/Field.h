#pragma once

#include "runtime/support/Json.h"
#include "tools/server/Http.h"

#include <optional>
#include <set>
#include <vector>

namespace rlxc::server {

using Json = rlx::OrderedJson;

/// A value in a request, which may be absent. Null counts as absent. A wrong type or range is a
/// Refusal that names the field.
class Field {
public:
  /// The root of a request.
  static Field parse(std::string_view body);

  explicit operator bool() const { return !json().is_null(); }
  const Json &json() const { return *value_; }
  const std::string &path() const { return path_; }

  /// A member of an object, which is absent if the object is.
  Field operator[](std::string_view key);
  /// Refuses the first member that was not asked for, unless it is one of `harmless`.
  void refuseOthers(std::initializer_list<std::string_view> harmless = {}) const;
  /// Refuses a value other than this one.
  void allowOnly(const Json &value) const;
  /// Of a list, and none if it is absent.
  std::vector<Field> items() const;
  /// The same, but any other value is a list of one.
  std::vector<Field> oneOrMany() const;

  std::optional<bool> flag() const;
  std::optional<int64_t> integer(int64_t least = 0, int64_t most = INT32_MAX) const;
  std::optional<float> number() const;
  // These must be present.
  const std::string &text() const;
  const std::string &oneOf(std::initializer_list<std::string_view> words) const;
  const Json &object() const;

  /// `reason` follows the field's name.
  [[noreturn]] void refuse(std::string_view reason) const;

private:
  Field(std::shared_ptr<const Json> value, std::string path)
      : value_(std::move(value)), path_(std::move(path)) {}

  /// Keeps the whole request alive.
  std::shared_ptr<const Json> value_;
  std::string path_;
  std::set<std::string, std::less<>> asked_;
};

/// Refuses JSON that would cost too much to parse: a value takes far more memory than its text, and
/// an object takes time by the square of its size.
void checkJsonSize(std::string_view body);

/// As text, in which bytes that are not UTF-8 become U+FFFD.
std::string toText(const Json &json);

} // namespace rlxc::server
