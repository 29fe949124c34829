#include "compiler/import/Checkpoint.h"
#include "runtime/tensors/Safetensors.h"
#include "tests/support/TempDir.h"

#include <catch2/catch.hpp>

#include <bit>
#include <cmath>
#include <numeric>

using Catch::Contains;
using rlx::test::TempDir;
using rlxc::Checkpoint;

namespace {

template <class T> std::string bytesOf(const std::vector<T> &values) {
  return {reinterpret_cast<const char *>(values.data()), values.size() * sizeof(T)};
}

std::string safetensors(const std::string &header, const std::string &data) {
  return bytesOf<uint64_t>({header.size()}) + header + data;
}

std::string entry(const char *name, const char *type, const char *shape, const char *offsets) {
  return fmt::format(R"("{}": {{"dtype": "{}", "shape": [{}], "data_offsets": [{}]}})", name, type,
                     shape, offsets);
}

/// A file with one tensor, whose data is at an odd address.
std::string oneTensor(const char *name, const char *type, const char *shape,
                      const std::string &data) {
  std::string header = "{" + entry(name, type, shape, fmt::format("0, {}", data.size()).c_str());
  header += header.size() % 2 ? " }" : "}";
  return safetensors(header, data);
}

struct Folder : TempDir {
  Folder() { write("config.json", "{}"); }
  Checkpoint open() const { return Checkpoint::open(path()); }
  Checkpoint openWith(const std::string &weights) const {
    write("model.safetensors", weights);
    return open();
  }
};

} // namespace

TEST_CASE("every 16-bit value is widened exactly") {
  std::vector<uint16_t> all(1 << 16);
  std::iota(all.begin(), all.end(), 0);
  auto widened = [&](const char *type) {
    std::vector<float> values(all.size());
    const Checkpoint checkpoint = Folder().openWith(oneTensor("w", type, "256, 256", bytesOf(all)));
    checkpoint.tensors().at("w").readNumbers(0, values);
    return values;
  };
  const std::vector<float> fromBf16 = widened("BF16");
  const std::vector<float> fromF16 = widened("F16");

  int wrong = 0;
  for (const uint32_t bits : all) {
    wrong += std::bit_cast<uint32_t>(fromBf16[bits]) != bits << 16;
    const int exponent = bits >> 10 & 31;
    const int fraction = bits & 1023;
    const double magnitude = exponent == 31  ? (fraction ? NAN : INFINITY)
                             : exponent == 0 ? std::ldexp(fraction, -24)
                                             : std::ldexp(1024 + fraction, exponent - 25);
    const float got = fromF16[bits];
    wrong += std::isnan(magnitude) ? !std::isnan(got) : std::abs(got) != magnitude;
    wrong += std::signbit(got) != (bits >> 15 != 0);
  }
  CHECK(wrong == 0);
}

TEST_CASE("numbers count over all dimensions") {
  const Checkpoint checkpoint =
      Folder().openWith(oneTensor("w", "F32", "2, 2, 2", bytesOf<float>({0, 1, 2, 3, 4, 5, 6, 7})));
  const rlxc::StoredTensor &tensor = checkpoint.tensors().at("w");
  std::vector<float> numbers(3);
  tensor.readNumbers(3, numbers);
  CHECK(numbers == std::vector<float>{3, 4, 5});
  CHECK_THROWS_WITH(tensor.readNumbers(6, numbers), Contains("has 8"));
}

TEST_CASE("halves that are stored apart are read as one tensor") {
  const std::vector<float> first = {0, 1, 4, 5};
  const std::vector<float> second = {2, 3, 6, 7};
  const rlxc::StoredTensor tensor{.type = "F32",
                                  .shape = {2, 2, 2},
                                  .bytes = std::as_bytes(std::span(first)),
                                  .file = "file",
                                  .secondHalves = std::as_bytes(std::span(second))};
  std::vector<float> numbers(6);
  tensor.readNumbers(1, numbers);
  CHECK(numbers == std::vector<float>{1, 2, 3, 4, 5, 6});
}

TEST_CASE("a tensor of another type is fine until it is read") {
  const char *type = GENERATE("I8", "F4_OF_TOMORROW");
  const Checkpoint checkpoint = Folder().openWith(oneTensor("w", type, "2", "ab"));
  std::vector<float> row(2);
  CHECK_THROWS_WITH(checkpoint.tensors().at("w").readNumbers(0, row), Contains(type));
}

TEST_CASE("a damaged file is refused with the cause") {
  auto refuses = [](const std::string &file, const char *cause) {
    CHECK_THROWS_WITH(Folder().openWith(file), Contains("model.safetensors") && Contains(cause));
  };
  auto holding = [](const std::string &entries) {
    return safetensors("{" + entries + "}", "12345678");
  };
  const std::string whole = oneTensor("w", "F32", "2", "12345678");
  for (size_t size = 0; size < whole.size(); ++size)
    refuses(whole.substr(0, size), "cut off");
  refuses(whole + "more", "4 bytes longer");
  refuses("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n", "git lfs pull");
  refuses("<!DOCTYPE html><html></html>", "not a safetensors file");
  refuses(safetensors("[]", ""), "not a JSON object");
  refuses(safetensors("{\"w\"", ""), "not valid JSON");
  refuses(holding(R"("w": 3)"), "no \"dtype\"");
  refuses(holding(entry("w", "F32", "3", "0, 8")), "needs 12 bytes");
  refuses(holding(entry("w", "F32", "-2", "0, 8")), "\"shape\" of tensor w");
  refuses(holding(entry("w", "F32", "2", "0, 18446744073709551615")), "\"data_offsets\"");
  refuses(holding(entry("w", "F32", "2", "8, 0")), "a start and then an end");
  refuses(holding(entry("w", "F32", "4611686018427387906", "0, 8")), "too large");
  refuses(holding(entry("w", "F32", "4294967296, 4294967296, 0", "0, 0")), "too large");
  refuses(holding(entry("w", "F32", "1", "4, 8")), "gap");
  refuses(holding(entry("v", "F32", "2", "0, 8") + "," + entry("w", "F32", "1", "4, 8")),
          "overlap");
}

TEST_CASE("shards are read as their index says") {
  const Folder folder;
  const char *index = "model.safetensors.index.json";
  folder.write(index, "\xEF\xBB\xBF{\"weight_map\": {\"a\": \"one\", \"b\": \"two\"}}\r\n");
  folder.write("one", oneTensor("a", "F32", "1", "1234"));
  CHECK_THROWS_WITH(folder.open(), Contains("two is missing"));
  const auto needs = [](std::string_view tensor) { return tensor == "a"; };
  CHECK(Checkpoint::open(folder.path(), needs).tensors().size() == 1);
  folder.write("two", oneTensor("a", "F32", "1", "1234"));
  CHECK_THROWS_WITH(folder.open(), Contains("two lacks the tensor b"));
  folder.write("two", oneTensor("b", "F32", "1", "1234"));
  CHECK(folder.open().tensors().at("a").file == folder / "one");
  CHECK(folder.open().tensors().at("b").file == folder / "two");

  folder.write(index, R"({"weight_map": {"a": "../one"}})");
  CHECK_THROWS_WITH(folder.open(), Contains("not the name of a file beside it"));
  folder.write(index, "{}");
  CHECK_THROWS_WITH(folder.open(), Contains("weight_map"));
}

TEST_CASE("what is not a checkpoint gets advice") {
  const Folder folder;
  CHECK_THROWS_WITH(Checkpoint::open(folder / "absent"), Contains("No such file"));
  CHECK_THROWS_WITH(Checkpoint::open(folder / "config.json"), Contains("Give the folder"));
  CHECK_THROWS_WITH(Checkpoint::open(TempDir().path()), Contains("no config.json"));
  CHECK_THROWS_WITH(folder.open(), Contains("has no weights"));
  folder.write("pytorch_model.bin", "");
  CHECK_THROWS_WITH(folder.open(), Contains("pytorch_model.bin") && Contains("save_pretrained"));
}

TEST_CASE("what is written in pieces reads back") {
  const Folder folder;
  const rlx::SafetensorsWriter::Entry entries[] = {{"z", "F32", {2, 2}}, {"a", "F32", {}}};
  const std::vector<float> values = {1, 2, 3, 4, 5};
  rlx::SafetensorsWriter writer(folder / "model.safetensors", entries);
  writer.append(std::as_bytes(std::span(values).first(3)));
  CHECK_THROWS_AS(writer.commit(), rlx::Error);
  writer.append(std::as_bytes(std::span(values).last(2)));
  writer.commit();

  const Checkpoint checkpoint = folder.open();
  std::vector<float> read(5);
  checkpoint.tensors().at("z").readNumbers(0, std::span(read).first(4));
  checkpoint.tensors().at("a").readNumbers(0, std::span(read).last(1));
  CHECK(read == values);
}
