#include "compiler/import/Checkpoint.h"

#include "compiler/import/gguf/GgufModel.h"
#include "runtime/support/Fail.h"
#include "runtime/support/Json.h"
#include "runtime/tensors/Safetensors.h"

#include <set>

namespace fs = std::filesystem;

namespace rlxc {
namespace {

/// A broken link counts, so that opening it gives the reason.
bool isListed(const fs::path &path) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(path, ignored));
}

} // namespace

Checkpoint Checkpoint::open(const fs::path &path, const TensorFilter &needs) {
  Checkpoint checkpoint;
  checkpoint.path_ = path;
  if (const std::optional<fs::path> gguf = findGguf(path)) {
    GgufFile file = GgufFile::open(*gguf);
    GgufModel model = translateGguf(file);
    checkpoint.config_ = std::move(model.config);
    checkpoint.tensors_ = std::move(model.tensors);
    checkpoint.files_ = std::move(file.mappings);
    return checkpoint;
  }

  if (!isListed(path / "config.json"))
    rlx::fail("{} has no config.json. Give the folder of a Hugging Face model, or a GGUF file.",
              path.string());
  checkpoint.config_ = std::make_shared<rlx::Json>(rlx::readJsonObject(path / "config.json"));

  std::map<std::string, std::string> shardOf;
  std::set<std::string> files;
  if (isListed(path / kWeightsFile))
    files.insert(kWeightsFile);
  else if (isListed(path / kShardIndexFile))
    shardOf = readShardIndex(path / kShardIndexFile);
  else
    failWithoutWeights(path.string(), std::ranges::any_of(kPickleFiles, [&](const char *name) {
                         return isListed(path / name);
                       }));
  for (const auto &[tensor, shard] : shardOf)
    if (!needs || needs(tensor))
      files.insert(shard);

  for (const std::string &name : files) {
    const fs::path file = path / name;
    if (!isListed(file))
      rlx::fail("{} is missing, but {} lists it. Download it.", file.string(), kShardIndexFile);
    const rlx::Bytes bytes = checkpoint.files_.emplace_back(rlx::Mapping::ofFile(file)).bytes();
    for (auto &[tensor, view] : rlx::parseSafetensors(bytes, file.string())) {
      // Where several shards hold a tensor, the index says which counts.
      if (const auto listed = shardOf.find(tensor);
          listed != shardOf.end() && listed->second != name)
        continue;
      checkpoint.tensors_.emplace(
          tensor, StoredTensor{std::move(view.type), std::move(view.shape), view.bytes, file});
    }
  }
  for (const auto &[tensor, shard] : shardOf)
    if (files.contains(shard) && !checkpoint.tensors_.contains(tensor))
      rlx::fail("{} lacks the tensor {}, which {} puts there. Download both again.",
                (path / shard).string(), tensor, kShardIndexFile);
  return checkpoint;
}

Checkpoint Checkpoint::ofTensors(const fs::path &file) {
  Checkpoint checkpoint;
  checkpoint.path_ = file;
  const rlx::Bytes bytes = checkpoint.files_.emplace_back(rlx::Mapping::ofFile(file)).bytes();
  for (auto &[tensor, view] : rlx::parseSafetensors(bytes, file.string()))
    checkpoint.tensors_.emplace(
        tensor, StoredTensor{std::move(view.type), std::move(view.shape), view.bytes, file});
  return checkpoint;
}

void Checkpoint::releasePages() const {
  for (const rlx::Mapping &file : files_)
    rlx::releasePages(file.bytes());
}

} // namespace rlxc
