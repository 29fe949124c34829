#include "runtime/support/File.h"
#include "runtime/support/Json.h"
#include "tests/support/TempDir.h"

#include <catch2/catch.hpp>

#include <sys/stat.h>

namespace fs = std::filesystem;
using Catch::Contains;
using rlx::test::TempDir;

namespace {

rlx::Bytes bytesOf(std::string_view text) { return std::as_bytes(std::span(text)); }

long countEntries(const TempDir &folder) {
  return std::distance(fs::directory_iterator(folder.path()), {});
}

} // namespace

TEST_CASE("an atomic file replaces the older one only on commit") {
  const TempDir folder;
  const fs::path path = folder.write("file", "older");
  const bool commits = GENERATE(false, true);
  {
    rlx::AtomicFile file(path);
    file.writeAt(3, bytesOf("er"));
    file.writeAt(0, bytesOf("new"));
    CHECK(rlx::readFile(path) == "older");
    if (commits)
      file.commit();
  }
  CHECK(rlx::readFile(path) == (commits ? "newer" : "older"));
  CHECK(countEntries(folder) == 1);
}

TEST_CASE("an atomic file writes through a link, and leaves mappings of the older file whole") {
  const TempDir folder;
  fs::create_symlink(folder.write("target", "older"), folder / "link");
  const rlx::Mapping older = rlx::Mapping::ofFile(folder / "link");
  rlx::AtomicFile file(folder / "link");
  file.writeAt(0, bytesOf("newer"));
  file.commit();
  CHECK(fs::is_symlink(folder / "link"));
  CHECK(rlx::readFile(folder / "target") == "newer");
  rlx::releasePages(older.bytes());
  CHECK(std::ranges::equal(older.bytes(), bytesOf("older")));
}

TEST_CASE("what is not a regular file is neither mapped nor replaced") {
  const TempDir folder;
  REQUIRE(mkfifo((folder / "pipe").c_str(), 0600) == 0);
  for (const fs::path &path : {folder.path(), folder / "pipe"}) {
    CHECK_THROWS_WITH(rlx::Mapping::ofFile(path), Contains("not a regular file"));
    CHECK_THROWS_WITH(rlx::AtomicFile(path), Contains("not a regular file"));
  }
  CHECK_THROWS_WITH(rlx::AtomicFile(folder / "absent/file"), Contains("No such file"));
}

TEST_CASE("a file is read byte for byte, up to a limit") {
  const TempDir folder;
  const std::string bytes("a\0\r\n\xff", 5);
  CHECK(rlx::readFile(folder.write("file", bytes), 5) == bytes);
  CHECK_THROWS_WITH(rlx::readFile(folder / "file", 4), Contains("limit of 4 bytes"));
  CHECK(rlx::Mapping::ofFile(folder.write("empty", "")).size() == 0);
}

TEST_CASE("JSON is read as people save it, and errors say where") {
  const TempDir folder;
  CHECK(rlx::readJsonObject(folder.write("a", "\xEF\xBB\xBF{\r\n\"n\": 1}\r\n"))["n"] == 1);
  CHECK_THROWS_WITH(rlx::readJsonObject(folder.write("b", "[]")), Contains("JSON object"));
  CHECK_THROWS_WITH(rlx::parseJson("{\n,", "it"), Contains("it is not") && Contains("line 2"));

  auto nested = [](int depth) { return std::string(depth, '[') + std::string(depth, ']'); };
  CHECK_NOTHROW(rlx::parseJson(nested(rlx::kMaxJsonDepth), "it"));
  CHECK_THROWS_WITH(rlx::parseJson(nested(rlx::kMaxJsonDepth + 1), "it"), Contains("nests"));
  CHECK_THROWS_WITH(rlx::parseJson(nested(100'000), "it"), Contains("nests"));
}

TEST_CASE("sizes are given in decimal units") {
  CHECK(rlx::formatBytes(9999) == "9999 bytes");
  CHECK(rlx::formatBytes(1'240'000'000) == "1.2 GB");
  CHECK(rlx::formatBytes(UINT64_MAX) == "18.4 EB");
}
