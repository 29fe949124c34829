#include "compiler/import/Checkpoint.h"

#include "compiler/import/CheckpointFiles.h"
#include "runtime/support/Fail.h"
#include "runtime/support/Json.h"
#include "runtime/tensors/Safetensors.h"

#include <bit>
#include <numeric>
#include <set>

namespace fs = std::filesystem;

namespace rlxc {
namespace {

float fromBf16(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

/// Has no branches and does no arithmetic on subnormal floats, so that loops over it vectorise.
float fromF16(uint16_t bits) {
  constexpr uint32_t kRebias = (127 - 15) << 23;
  const int32_t magnitude = bits & 0x7fff;
  // Rebiasing twice turns the exponent of infinities and NaNs, 31, into 255.
  const uint32_t normal = (magnitude << 13) + (magnitude >= 0x7c00 ? 2 * kRebias : kRebias);
  const auto subnormal = std::bit_cast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
  return std::bit_cast<float>((magnitude < 0x400 ? subnormal : normal) | (bits & 0x8000U) << 16);
}

template <float Convert(uint16_t)> void widen(rlx::Bytes in, std::span<float> out) {
  for (size_t i = 0; i < out.size(); ++i) {
    uint16_t bits = 0;
    std::memcpy(&bits, in.data() + i * sizeof bits, sizeof bits);
    out[i] = Convert(bits);
  }
}

/// A broken link counts, so that opening it gives the reason.
bool isListed(const fs::path &path) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(path, ignored));
}

void checkIsModelFolder(const fs::path &path) {
  std::error_code error;
  const bool isFolder = fs::is_directory(path, error);
  if (error)
    rlx::fail("cannot open {}: {}", path.string(), error.message());
  if (!isFolder)
    rlx::fail("{} is a file. Give the folder that holds config.json and the safetensors weights.",
              path.string());
  if (!isListed(path / "config.json"))
    rlx::fail("{} has no config.json. Give the folder of a Hugging Face model.", path.string());
}

} // namespace

rlx::Bytes StoredTensor::rowBytes(int64_t firstRow, int64_t count) const {
  const int64_t rows = shape.empty() ? 1
                                     : std::accumulate(shape.begin(), shape.end() - 1, int64_t{1},
                                                       std::multiplies<>());
  if (firstRow < 0 || count < 0 || count > rows - firstRow)
    rlx::fail("{}: cannot read {} rows from row {} of a tensor that has {}", file.string(), count,
              firstRow, rows);
  const size_t rowSize = rows == 0 ? 0 : bytes.size() / rows;
  return bytes.subspan(firstRow * rowSize, count * rowSize);
}

void StoredTensor::readRows(int64_t firstRow, std::span<float> out) const {
  if (type != "F32" && type != "F16" && type != "BF16")
    rlx::fail("{} holds weights of type {}, but only F32, F16 and BF16 can be read. Use a "
              "checkpoint that is not quantized.",
              file.string(), type);
  if (out.empty())
    return;
  const size_t columns = shape.empty() ? 1 : shape.back();
  if (columns == 0 || out.size() % columns != 0)
    rlx::fail("{}: {} values are not whole rows of {}", file.string(), out.size(), columns);

  const rlx::Bytes in = rowBytes(firstRow, out.size() / columns);
  if (type == "BF16")
    widen<fromBf16>(in, out);
  else if (type == "F16")
    widen<fromF16>(in, out);
  else
    std::memcpy(out.data(), in.data(), out.size_bytes());
}

Checkpoint Checkpoint::open(const fs::path &path) {
  checkIsModelFolder(path);
  Checkpoint checkpoint;
  checkpoint.path_ = path;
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
    if (!checkpoint.tensors_.contains(tensor))
      rlx::fail("{} lacks the tensor {}, which {} puts there. Download both again.",
                (path / shard).string(), tensor, kShardIndexFile);
  return checkpoint;
}

} // namespace rlxc
