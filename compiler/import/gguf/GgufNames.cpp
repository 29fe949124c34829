#include "compiler/import/gguf/GgufNames.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>

namespace fs = std::filesystem;

namespace rlxc {
namespace {

constexpr std::string_view kExtension = ".gguf";

struct ShardName {
  std::string stem;
  int count;
};

std::optional<ShardName> parseShardName(const std::string &name) {
  constexpr std::string_view kForm = "-#####-of-#####.gguf";
  const auto fits = [](char form, char c) {
    return form == '#' ? c >= '0' && c <= '9' : form == c;
  };
  const size_t stem = name.size() - kForm.size();
  if (name.size() < kForm.size() || !std::ranges::equal(kForm, name.substr(stem), fits))
    return std::nullopt;
  const int number = std::stoi(name.substr(stem + 1));
  const int count = std::stoi(name.substr(stem + kForm.find("f-") + 2));
  if (number < 1 || number > count)
    return std::nullopt;
  return ShardName{name.substr(0, stem), count};
}

std::string spell(const ShardName &name, int number) {
  return fmt::format("{}-{:05}-of-{:05}.gguf", name.stem, number, name.count);
}

std::string lowered(std::string_view text) {
  std::string result(text);
  std::ranges::transform(text, result.begin(), [](unsigned char c) { return std::tolower(c); });
  return result;
}

/// Whether `tag` is the last whole words of `name`, so that "f16" does not pick "bf16".
bool endsInWords(std::string_view name, std::string_view tag) {
  if (!name.ends_with(tag))
    return false;
  name.remove_suffix(tag.size());
  return name.empty() || !std::isalnum(static_cast<unsigned char>(name.back()));
}

} // namespace

std::vector<fs::path> ggufShardNames(const fs::path &file) {
  const std::optional<ShardName> name = parseShardName(file.string());
  if (!name)
    return {file};
  std::vector<fs::path> shards;
  for (int number = 1; number <= name->count; ++number)
    shards.emplace_back(spell(*name, number));
  return shards;
}

std::vector<fs::path> ggufShards(const fs::path &file) {
  std::error_code ignored;
  const fs::path target = fs::canonical(file, ignored);
  const bool followsLink = !parseShardName(file.string()) && parseShardName(target.string());
  return ggufShardNames(followsLink ? target : file);
}

std::vector<std::string> ggufModels(const std::set<std::string> &files, std::string_view tag) {
  const std::string wanted = lowered(tag);
  std::set<std::string> models;
  for (const std::string &file : files) {
    const std::string base = lowered(fs::path(file).filename().string());
    if (!base.ends_with(kExtension) || base.starts_with('.') || base.starts_with("mtp-") ||
        base.find("mmproj") != std::string::npos || endsInWords(base, "imatrix.gguf"))
      continue;
    const std::optional<ShardName> shard = parseShardName(file);
    const std::string first = shard ? spell(*shard, 1) : file;
    if (first == tag)
      return {first};
    const std::string stem = shard ? shard->stem : file.substr(0, file.size() - kExtension.size());
    if (tag.empty() || endsInWords(lowered(stem), wanted))
      models.insert(first);
  }
  return {models.begin(), models.end()};
}

} // namespace rlxc
