// A safetensors file is the header's size (8 bytes, little-endian), the header, then the data.
// The header is a JSON object of {"dtype", "shape", "data_offsets": [begin, end]} by name.

#include "runtime/tensors/Safetensors.h"

#include "runtime/support/Fail.h"
#include "runtime/support/Json.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>

namespace rlx {
namespace {

/// The format's own limit.
constexpr uint64_t kMaxHeaderBytes = 100'000'000;
/// Far above any real tensor, and low enough that sizes in bits cannot overflow.
constexpr uint64_t kMaxElements = uint64_t{1} << 56;

std::optional<int> elementBits(std::string_view type) {
  static constexpr std::pair<std::string_view, int> kTypes[] = {
      {"BOOL", 8}, {"U8", 8},   {"I8", 8},   {"F8_E4M3", 8}, {"F8_E5M2", 8},
      {"U16", 16}, {"I16", 16}, {"F16", 16}, {"BF16", 16},   {"U32", 32},
      {"I32", 32}, {"F32", 32}, {"U64", 64}, {"I64", 64},    {"F64", 64}};
  for (const auto &[name, bits] : kTypes)
    if (name == type)
      return bits;
  return std::nullopt;
}

/// Nothing if the product of the dimensions, those of 0 left aside, is out of range.
std::optional<uint64_t> elementCount(std::span<const int64_t> shape) {
  uint64_t count = 1;
  for (const uint64_t size : shape)
    if (size != 0 && (__builtin_mul_overflow(count, size, &count) || count > kMaxElements))
      return std::nullopt;
  return std::ranges::count(shape, 0) ? 0 : count;
}

[[noreturn]] void failCutOff(std::string_view name, uint64_t size, uint64_t needed) {
  fail("{} is {}, but its header needs {}: it is cut off by {}. Download it again.", name,
       formatBytes(size), formatBytes(needed), formatBytes(needed - size));
}

std::string_view headerText(Bytes file, std::string_view name) {
  const std::string_view text(reinterpret_cast<const char *>(file.data()), file.size());
  if (text.starts_with("version https://git-lfs"))
    fail("{} is a Git LFS pointer, not the file itself. Run `git lfs pull` in its folder.", name);
  uint64_t size = 0;
  if (text.size() < sizeof size)
    fail("{} is only {}: it is cut off, or is not a safetensors file. Download it again.", name,
         formatBytes(text.size()));
  std::memcpy(&size, text.data(), sizeof size);
  if (size > kMaxHeaderBytes || size == 0)
    fail("{} is not a safetensors file: it does not start with the size of a header of at most {}",
         name, formatBytes(kMaxHeaderBytes));
  if (size > text.size() - sizeof size)
    failCutOff(name, text.size(), sizeof size + size);
  return text.substr(sizeof size, size);
}

/// One entry of the header, checked by itself.
struct Record {
  std::string name;
  TensorView tensor;
  uint64_t begin = 0;
  uint64_t end = 0;
};

Record readRecord(const std::string &tensor, const Json &entry, std::string_view file) {
  auto sizes = [&](const char *key) {
    auto isSize = [](const Json &value) {
      return value.is_number_unsigned() && value.get<uint64_t>() <= INT64_MAX;
    };
    const auto list = entry.find(key);
    if (list == entry.end() || !list->is_array() ||
        !std::all_of(list->begin(), list->end(), isSize))
      fail("{}: the \"{}\" of tensor {} must be a list of whole numbers from 0 to 2^63 - 1", file,
           key, tensor);
    return list->get<std::vector<int64_t>>();
  };
  const auto type = entry.find("dtype");
  if (type == entry.end() || !type->is_string())
    fail("{}: tensor {} has no \"dtype\"", file, tensor);
  TensorView view{type->get<std::string>(), sizes("shape")};

  const std::vector<int64_t> offsets = sizes("data_offsets");
  if (offsets.size() != 2 || offsets[0] > offsets[1])
    fail("{}: tensor {} has the offsets [{}], but needs a start and then an end", file, tensor,
         fmt::join(offsets, ", "));
  const std::optional<uint64_t> count = elementCount(view.shape);
  if (!count)
    fail("{}: the shape [{}] of tensor {} is too large", file, fmt::join(view.shape, ", "), tensor);
  const uint64_t size = offsets[1] - offsets[0];
  if (const auto bits = elementBits(view.type); bits && *count * *bits / 8 != size)
    fail("{}: tensor {} is {} [{}] and needs {} bytes, but its offsets give it {}", file, tensor,
         view.type, fmt::join(view.shape, ", "), *count * *bits / 8, size);
  return {tensor, std::move(view), static_cast<uint64_t>(offsets[0]),
          static_cast<uint64_t>(offsets[1])};
}

} // namespace

std::map<std::string, TensorView, std::less<>> parseSafetensors(Bytes file, std::string_view name) {
  const std::string_view text = headerText(file, name);
  const Json header = parseJson(text, fmt::format("the header of {}", name));
  if (!header.is_object())
    fail("{} is not a safetensors file: its header is not a JSON object", name);
  std::vector<Record> records;
  for (const auto &[tensor, entry] : header.items())
    if (tensor != "__metadata__")
      records.push_back(readRecord(tensor, entry, name));

  std::ranges::sort(records, {}, [](const Record &r) { return std::pair(r.begin, r.end); });
  uint64_t covered = 0;
  for (const Record &record : records) {
    if (record.begin != covered)
      fail("{}: the offsets of tensor {} {}: it starts at {}, not at {}", name, record.name,
           record.begin < covered ? "overlap another's" : "leave a gap", record.begin, covered);
    covered = record.end;
  }
  const Bytes data = file.subspan(sizeof(uint64_t) + text.size());
  if (covered > data.size())
    failCutOff(name, file.size(), file.size() - data.size() + covered);
  if (covered < data.size())
    fail("{} is {} longer than its header says, so it is damaged. Download it again.", name,
         formatBytes(data.size() - covered));

  std::map<std::string, TensorView, std::less<>> tensors;
  for (Record &record : records) {
    record.tensor.bytes = data.subspan(record.begin, record.end - record.begin);
    tensors.emplace(std::move(record.name), std::move(record.tensor));
  }
  return tensors;
}

SafetensorsWriter::SafetensorsWriter(const std::filesystem::path &path,
                                     std::span<const Entry> entries)
    : file_(path) {
  Json header = Json::object();
  uint64_t offset = 0;
  for (const Entry &entry : entries) {
    const std::optional<uint64_t> count = elementCount(entry.shape);
    const std::optional<int> bits = elementBits(entry.type);
    if (!count || !bits)
      fail("cannot write tensor {} as {} [{}]", entry.name, entry.type,
           fmt::join(entry.shape, ", "));
    const uint64_t begin = std::exchange(offset, offset + *count * *bits / 8);
    header[entry.name] = {
        {"dtype", entry.type}, {"shape", entry.shape}, {"data_offsets", {begin, offset}}};
  }
  std::string text = header.dump();
  text.resize((text.size() + 7) / 8 * 8, ' '); // Aligns the data, for readers that map it.
  const uint64_t textSize = text.size();
  size_ = sizeof textSize + textSize + offset;
  append(std::as_bytes(std::span(&textSize, 1)));
  append(std::as_bytes(std::span(text)));
}

void SafetensorsWriter::append(Bytes bytes) {
  file_.writeAt(written_, bytes);
  written_ += bytes.size();
}

void SafetensorsWriter::commit() {
  if (written_ != size_)
    fail("a safetensors file of {} bytes was given {}", size_, written_);
  file_.commit();
}

} // namespace rlx
