#pragma once

#include <nlohmann/json.hpp>

#include <filesystem>
#include <string_view>

namespace rlx {

/// Keeps the order of an object's keys, which chat templates show. Looking a key up is linear,
/// so large objects, such as a vocabulary, belong in nlohmann::json or a SAX handler.
using OrderedJson = nlohmann::ordered_json;
using Json = nlohmann::json;

inline constexpr int kMaxJsonDepth = 128;

/// Parses Json or OrderedJson. An error starts with `name`, and gives the line and column.
template <class J = Json> J parseJson(std::string_view text, std::string_view name);

/// The same for a file, which must hold an object.
template <class J = Json> J readJsonObject(const std::filesystem::path &path);

} // namespace rlx
