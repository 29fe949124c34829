#include "compiler/import/CheckpointFiles.h"

#include "compiler/import/gguf/GgufNames.h"
#include "runtime/support/Fail.h"
#include "runtime/support/Json.h"

#include <fmt/format.h>

#include <set>

namespace fs = std::filesystem;

namespace rlxc {

std::map<std::string, std::string> readShardIndex(const fs::path &index) {
  const rlx::Json root = rlx::readJsonObject(index);
  const auto list = root.find("weight_map");
  if (list == root.end() || !list->is_object() || list->empty())
    rlx::fail("{} has no \"weight_map\" that gives each tensor's file", index.string());

  std::map<std::string, std::string> shards;
  for (const auto &[tensor, value] : list->items()) {
    const std::string shard = value.is_string() ? value.get<std::string>() : "";
    if (shard.empty() || shard == "." || shard == ".." ||
        std::ranges::any_of(shard, [](unsigned char c) { return c == '/' || c < ' '; }))
      rlx::fail("{} puts tensor {} in {}, which is not the name of a file beside it",
                index.string(), tensor, value.dump());
    shards.emplace(tensor, shard);
  }
  return shards;
}

std::vector<std::string> shardNames(const fs::path &index, const TensorFilter &needs) {
  std::set<std::string> names;
  for (const auto &[tensor, shard] : readShardIndex(index))
    if (!needs || needs(tensor))
      names.insert(shard);
  return {names.begin(), names.end()};
}

std::optional<fs::path> findGguf(const fs::path &model) {
  std::error_code ignored;
  if (!fs::is_directory(model, ignored))
    return model;
  std::set<std::string> names;
  for (const fs::directory_entry &entry : fs::directory_iterator(model, ignored))
    names.insert(entry.path().filename());
  const std::vector<std::string> models = ggufModels(names);
  if (models.empty() || names.contains(kWeightsFile) || names.contains(kShardIndexFile))
    return std::nullopt;
  if (models.size() > 1)
    rlx::fail("{} holds several GGUF models. Give one of these files:\n  {}", model.string(),
              fmt::join(models, "\n  "));
  return model / models[0];
}

std::vector<fs::path> checkpointFiles(const fs::path &model) {
  if (const std::optional<fs::path> gguf = findGguf(model))
    return ggufShards(*gguf);
  std::error_code ignored;
  std::vector<fs::path> files = {model / kWeightsFile, model / kShardIndexFile};
  if (!fs::exists(model / kWeightsFile, ignored) && fs::exists(model / kShardIndexFile, ignored))
    for (const std::string &shard : shardNames(model / kShardIndexFile))
      files.push_back(model / shard);
  for (const char *name : kDescriptionFiles)
    files.push_back(model / name);
  return files;
}

void failWithoutWeights(const std::string &model, bool hasPickles) {
  if (hasPickles)
    rlx::fail("{} has its weights only as {}, a pickle that rlxc does not read. Load it in "
              "transformers and call save_pretrained, which writes safetensors.",
              model, kPickleFiles[0]);
  rlx::fail("{} has no weights: it needs {}, or {} and the shards that it lists, or a GGUF file",
            model, kWeightsFile, kShardIndexFile);
}

} // namespace rlxc
