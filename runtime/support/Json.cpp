#include "runtime/support/Json.h"

#include "runtime/support/Fail.h"
#include "runtime/support/File.h"

namespace rlx {
namespace {

/// The parser does not recurse, but copying, comparing and printing a value do. The parser's own
/// callback could check this too, but makes arrays of objects take quadratic time.
template <class J> bool nestsDeeperThan(const J &value, int levels) {
  if (!value.is_structured())
    return false;
  return levels == 0 || std::any_of(value.begin(), value.end(), [&](const J &child) {
           return nestsDeeperThan(child, levels - 1);
         });
}

} // namespace

template <class J> J parseJson(std::string_view text, std::string_view name) {
  J value;
  try {
    value = J::parse(text);
  } catch (const nlohmann::json::exception &error) {
    const std::string_view message = error.what(); // "[json.exception.kind.id] reason"
    fail("{} is not valid JSON: {}", name, message.substr(message.find(' ') + 1, 300));
  }
  if (nestsDeeperThan(value, kMaxJsonDepth))
    fail("{} nests deeper than the limit of {} levels", name, kMaxJsonDepth);
  return value;
}

template <class J> J readJsonObject(const std::filesystem::path &path) {
  J value = parseJson<J>(readFile(path, 256'000'000), path.string());
  if (!value.is_object())
    fail("{} must hold a JSON object", path.string());
  return value;
}

template Json parseJson(std::string_view, std::string_view);
template OrderedJson parseJson(std::string_view, std::string_view);
template Json readJsonObject(const std::filesystem::path &);
template OrderedJson readJsonObject(const std::filesystem::path &);

} // namespace rlx
