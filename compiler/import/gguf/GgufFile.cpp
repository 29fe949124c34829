// A GGUF file is little-endian, and a string in it is a u64 length and that many bytes:
//
//   "GGUF", u32 version, u64 number of tensors, u64 number of keys
//   each key:     string, u32 type, value (an array is a u32 type, a u64 count and the values)
//   each tensor:  string, u32 rank, u64 sizes from the fastest on, u32 type, u64 offset in the data
//   the data, from the next multiple of general.alignment

#include "compiler/import/gguf/GgufFile.h"

#include "compiler/import/ElementTypes.h"
#include "compiler/import/gguf/GgufNames.h"
#include "runtime/support/Fail.h"
#include "runtime/support/Json.h"

#include <bit>

namespace fs = std::filesystem;

namespace rlxc {
namespace {

using rlx::Json;

constexpr uint64_t kMaxHeaderBytes = 256'000'000;
constexpr uint64_t kMaxEntries = 100'000;
constexpr uint64_t kMaxListItems = 16'000'000;
constexpr uint64_t kMaxListDepth = 8;
constexpr uint64_t kMaxNameBytes = 65'535;
constexpr uint64_t kMaxRank = 4;
constexpr uint64_t kMaxWeights = uint64_t{1} << 48;

std::string tensorTypeName(uint32_t id) {
  constexpr std::string_view kNames[] = {
      "F32",   "F16",        "Q4_0",       "Q4_1",       "Q4_2",     "Q4_3",     "Q5_0",
      "Q5_1",  "Q8_0",       "Q8_1",       "Q2_K",       "Q3_K",     "Q4_K",     "Q5_K",
      "Q6_K",  "Q8_K",       "IQ2_XXS",    "IQ2_XS",     "IQ3_XXS",  "IQ1_S",    "IQ4_NL",
      "IQ3_S", "IQ2_S",      "IQ4_XS",     "I8",         "I16",      "I32",      "I64",
      "F64",   "IQ1_M",      "BF16",       "Q4_0_4_4",   "Q4_0_4_8", "Q4_0_8_8", "TQ1_0",
      "TQ2_0", "IQ4_NL_4_4", "IQ4_NL_4_8", "IQ4_NL_8_8", "MXFP4",    "NVFP4",    "Q1_0"};
  return id < std::size(kNames) ? std::string(kNames[id]) : fmt::format("number {}", id);
}

class Parser {
public:
  explicit Parser(const fs::path &path) : path_(path), mapping_(rlx::Mapping::ofFile(path)) {}

  GgufFile parse() {
    checkVersion();
    const uint64_t tensorCount = readCount<uint64_t>("tensors", kMaxEntries);
    const uint64_t keyCount = readCount<uint64_t>("keys", kMaxEntries);
    Json values = Json::object();
    for (uint64_t i = 0; i < keyCount; ++i) {
      const std::string key = readName();
      if (!values.emplace(key, readValue(read<uint32_t>(), 0)).second)
        failDamaged(fmt::format("it has the key {} twice", key));
    }

    GgufFile file{GgufMetadata(path_.string(), std::move(values))};
    std::vector<Extent> extents(tensorCount);
    for (Extent &extent : extents)
      extent = readTensor(file.tensors);
    const int64_t alignment = file.metadata.find<int64_t>("general.alignment").value_or(32);
    if (!std::has_single_bit<uint64_t>(alignment) || alignment < 0)
      file.metadata.reject("general.alignment", "it must be a power of two");
    placeTensors(extents, alignment);
    file.mappings.push_back(std::move(mapping_));
    return file;
  }

private:
  struct Extent {
    StoredTensors::iterator tensor;
    uint64_t offset = 0;
    uint64_t size = 0;
  };

  [[noreturn]] void failDamaged(std::string_view reason) const {
    rlx::fail("{} is damaged: {}. Download it again.", path_.string(), reason);
  }

  std::string_view take(uint64_t size) {
    if (size > mapping_.size() - at_)
      failDamaged(fmt::format("it ends after {} bytes, within its header", mapping_.size()));
    if (size > kMaxHeaderBytes - at_)
      failDamaged("its header is over the limit of " + rlx::formatBytes(kMaxHeaderBytes));
    return {reinterpret_cast<const char *>(mapping_.data()) + std::exchange(at_, at_ + size), size};
  }

  template <class T> T read() {
    T value;
    const std::string_view bytes = take(sizeof value);
    std::memcpy(&value, bytes.data(), bytes.size());
    return value;
  }

  template <class T> uint64_t readCount(std::string_view what, uint64_t limit) {
    const uint64_t count = read<T>();
    if (count > limit)
      failDamaged(fmt::format("it claims {} {}, over the limit of {}", count, what, limit));
    return count;
  }

  std::string readName() {
    return std::string(take(readCount<uint64_t>("bytes for a name", kMaxNameBytes)));
  }

  void checkVersion() {
    if (mapping_.size() < 4 || take(4) != "GGUF")
      rlx::fail("{} is not a GGUF file. Give the folder that holds config.json and the safetensors "
                "weights or, if it should be one, download it again.",
                path_.string());
    const auto version = read<uint32_t>();
    if (version != 0 && version % 0x10000 == 0)
      rlx::fail("{} is a big-endian GGUF file. Use a little-endian one.", path_.string());
    if (version != 2 && version != 3)
      rlx::fail("{} is of GGUF version {}, but only 2 and 3 can be read", path_.string(), version);
  }

  Json readValue(uint32_t type, uint64_t depth) {
    enum : uint32_t { U8, I8, U16, I16, U32, I32, F32, Bool, String, Array, U64, I64, F64 };
    // clang-format off
    switch (type) {
    case U8: return read<uint8_t>();
    case I8: return read<int8_t>();
    case U16: return read<uint16_t>();
    case I16: return read<int16_t>();
    case U32: return read<uint32_t>();
    case I32: return read<int32_t>();
    case U64: return read<uint64_t>();
    case I64: return read<int64_t>();
    case F32: return read<float>();
    case F64: return read<double>();
    case Bool: return read<uint8_t>() != 0;
    case String: return take(read<uint64_t>());
    case Array: return readList(depth + 1);
    default: failDamaged(fmt::format("a value has the unknown type {}", type));
    }
    // clang-format on
  }

  Json readList(uint64_t depth) {
    if (depth > kMaxListDepth)
      failDamaged(fmt::format("its lists nest deeper than the limit of {}", kMaxListDepth));
    const auto type = read<uint32_t>();
    const uint64_t count = readCount<uint64_t>("items in a list", kMaxListItems);
    listItems_ += count;
    if (listItems_ > kMaxListItems)
      failDamaged(fmt::format("its lists have more than the limit of {} items", kMaxListItems));
    Json list = Json::array();
    for (uint64_t i = 0; i < count; ++i)
      list.push_back(readValue(type, depth));
    return list;
  }

  Extent readTensor(StoredTensors &tensors) {
    const std::string name = readName();
    const auto [entry, isNew] = tensors.emplace(name, StoredTensor{.file = path_});
    if (!isNew)
      failDamaged(fmt::format("it has the tensor {} twice", name));
    StoredTensor &tensor = entry->second;
    uint64_t weights = 1;
    for (uint64_t rank = readCount<uint32_t>("dimensions", kMaxRank); rank > 0; --rank) {
      const auto size = read<uint64_t>();
      if (size == 0 || size > kMaxWeights / weights)
        failDamaged(fmt::format("tensor {} has a dimension of {}", name, size));
      weights *= size;
      tensor.shape.insert(tensor.shape.begin(), static_cast<int64_t>(size));
    }
    tensor.type = tensorTypeName(read<uint32_t>());

    Extent extent{entry, read<uint64_t>()};
    if (const ElementType *type = findElementType(tensor.type)) {
      if ((tensor.shape.empty() ? 1 : tensor.shape.back()) % type->weights != 0)
        failDamaged(fmt::format("the rows of tensor {} are not whole {} blocks", name, type->name));
      extent.size = weights / type->weights * type->bytes;
    }
    return extent;
  }

  void placeTensors(std::vector<Extent> &extents, uint64_t alignment) {
    const uint64_t start = (at_ + alignment - 1) / alignment * alignment;
    std::ranges::sort(extents, {}, &Extent::offset);
    uint64_t end = 0;
    for (const auto &[tensor, offset, size] : extents) {
      if (offset % alignment != 0 || offset > 4 * kMaxWeights)
        failDamaged(fmt::format("tensor {} has the bad offset {}", tensor->first, offset));
      if (offset < end)
        failDamaged(fmt::format("tensor {} overlaps another", tensor->first));
      end = offset + size;
    }
    if (!extents.empty() && start + end > mapping_.size())
      rlx::fail("{} is {}, but its header needs {} more. Download it again.", path_.string(),
                rlx::formatBytes(mapping_.size()), rlx::formatBytes(start + end - mapping_.size()));
    for (const auto &[tensor, offset, size] : extents)
      tensor->second.bytes = mapping_.bytes().subspan(start + offset, size);
  }

  const fs::path &path_;
  rlx::Mapping mapping_;
  uint64_t at_ = 0;
  uint64_t listItems_ = 0;
};

template <class T> bool holds(const Json &value) {
  if constexpr (std::is_same_v<T, bool>)
    return value.is_boolean();
  else if constexpr (std::is_same_v<T, int64_t>)
    return value.is_number_integer();
  else if constexpr (std::is_same_v<T, double>)
    return value.is_number() && !std::isnan(value.get<double>());
  else if constexpr (std::is_same_v<T, std::string_view>)
    return value.is_string();
  else
    return value.is_array() &&
           std::all_of(value.begin(), value.end(), holds<typename T::value_type>);
}

template <class T> constexpr std::string_view kKind = {};
template <> constexpr std::string_view kKind<bool> = "true or false";
template <> constexpr std::string_view kKind<int64_t> = "a whole number";
template <> constexpr std::string_view kKind<double> = "a number";
template <> constexpr std::string_view kKind<std::string_view> = "a string";
template <> constexpr std::string_view kKind<std::vector<int64_t>> = "a list of whole numbers";
template <> constexpr std::string_view kKind<std::vector<double>> = "a list of numbers";
template <> constexpr std::string_view kKind<std::vector<std::string_view>> = "a list of strings";

GgufFile openShard(const std::vector<fs::path> &shards, int64_t index) {
  if (std::error_code ignored; !fs::exists(shards[index], ignored))
    rlx::fail("{} is missing, and the model needs all {} shards. Download it.",
              shards[index].string(), shards.size());
  GgufFile shard = Parser(shards[index]).parse();
  for (const auto &[key, value] :
       {std::pair<const char *, int64_t>("split.no", index), {"split.count", std::ssize(shards)}})
    if (shard.metadata.find<int64_t>(key) != value)
      shard.metadata.reject(key, fmt::format("its name calls for {}", value));
  return shard;
}

} // namespace

GgufMetadata::GgufMetadata(std::string file, Json &&values)
    : file_(std::move(file)), values_(std::make_shared<Json>(std::move(values))) {}

template <class T> std::optional<T> GgufMetadata::find(std::string_view key) const {
  const auto found = values_->find(key);
  if (found == values_->end())
    return std::nullopt;
  if (!holds<T>(*found))
    reject(key, fmt::format("it must be {}", kKind<T>));
  return found->get<T>();
}

template std::optional<bool> GgufMetadata::find(std::string_view) const;
template std::optional<int64_t> GgufMetadata::find(std::string_view) const;
template std::optional<double> GgufMetadata::find(std::string_view) const;
template std::optional<std::string_view> GgufMetadata::find(std::string_view) const;
template std::optional<std::vector<int64_t>> GgufMetadata::find(std::string_view) const;
template std::optional<std::vector<double>> GgufMetadata::find(std::string_view) const;
template std::optional<std::vector<std::string_view>> GgufMetadata::find(std::string_view) const;

void GgufMetadata::reject(std::string_view key, std::string_view reason) const {
  if (!values_->contains(key))
    rlx::fail("{} omits {}, but {}", file_, key, reason);
  const std::string value = values_->at(key).dump(-1, ' ', true, Json::error_handler_t::replace);
  rlx::fail("{} sets {} to {:.80}{}, but {}", file_, key, value, value.size() > 80 ? "..." : "",
            reason);
}

GgufFile GgufFile::open(const fs::path &path) {
  GgufFile model = Parser(path).parse();
  if (model.metadata.find<std::string_view>("general.architecture") == "clip")
    rlx::fail("{} is an mmproj file, which holds only a model's image or audio tower. For text, "
              "give the GGUF file that came with it. For media, give the model's Hugging Face "
              "folder or hub id.",
              path.string());
  if (model.metadata.find<int64_t>("split.count").value_or(1) <= 1)
    return model;
  const std::vector<fs::path> shards = ggufShards(path);
  if (shards.size() == 1)
    model.metadata.reject("split.count", "its name does not end like -00001-of-00002.gguf, so the "
                                         "other shards cannot be found. Give it back its name.");

  // Only the first shard has the model's metadata.
  model = openShard(shards, 0);
  for (int64_t index = 1; index < std::ssize(shards); ++index) {
    GgufFile shard = openShard(shards, index);
    model.mappings.push_back(std::move(shard.mappings[0]));
    model.tensors.merge(shard.tensors);
    if (!shard.tensors.empty())
      rlx::fail("{} has the tensor {}, as an earlier shard does. Download the shards again.",
                shards[index].string(), shard.tensors.begin()->first);
  }
  const int64_t total = std::ssize(model.tensors);
  if (model.metadata.find<int64_t>("split.tensors.count").value_or(total) != total)
    model.metadata.reject("split.tensors.count",
                          fmt::format("the shards hold {}. Download them again.", total));
  return model;
}

} // namespace rlxc
