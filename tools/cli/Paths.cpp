#include "tools/cli/Paths.h"

#include "runtime/support/Fail.h"
#include "runtime/support/File.h"

#include <array>
#include <cstdio>
#include <fstream>

namespace fs = std::filesystem;

namespace rlxc::cli {
namespace {

std::string magicOf(const std::string &path) {
  std::string magic(4, '\0');
  std::ifstream(path).read(magic.data(), std::ssize(magic));
  return magic;
}

/// Goes by the first bytes too, as some programs keep models under their hashes.
bool isGgufFile(const std::string &path) {
  std::error_code ignored;
  if (!fs::is_regular_file(path, ignored))
    return false;
  const std::string magic = magicOf(path);
  return magic == "GGUF" || (path.ends_with(".gguf") && !magic.starts_with("RLX"));
}

} // namespace

bool namesPlan(const std::string &argument) {
  std::error_code ignored;
  return fs::exists(argument, ignored) && !fs::is_directory(argument, ignored) &&
         !isGgufFile(argument);
}

bool namesData(const std::string &argument) {
  std::error_code ignored;
  return fs::is_regular_file(argument, ignored) && !isGgufFile(argument) &&
         !magicOf(argument).starts_with("RLX");
}

fs::path planPath(const std::string &argument) {
  std::error_code error;
  const bool isFolder = fs::is_directory(argument, error);
  if (isFolder || error)
    rlx::fail("cannot open the plan {0}: {1}.{2}", argument,
              isFolder ? "it is a folder" : error.message(),
              argument.ends_with(".rlx")
                  ? ""
                  : fmt::format(" If it is a model, compile it first: rlxc compile {} -o model.rlx",
                                argument));
  if (isGgufFile(argument))
    rlx::fail("{0} is a GGUF file, not a plan. Compile it first: rlxc compile {0} -o model.rlx",
              argument);
  return argument;
}

std::string readArgumentFile(const std::string &argument) {
  if (argument != "-")
    return rlx::readFile(argument);
  // Opening /dev/stdin would fail for a socket, and go back to the start of a file.
  constexpr size_t kLimit = size_t{1} << 30;
  std::string text;
  std::array<char, 1 << 16> block;
  while (const size_t count = std::fread(block.data(), 1, block.size(), stdin))
    if (text.append(block.data(), count).size() > kLimit)
      rlx::fail("standard input is larger than the limit of {}", rlx::formatBytes(kLimit));
  if (std::ferror(stdin))
    rlx::failWithErrno("cannot read standard input");
  return text;
}

void checkKeepsInputs(const fs::path &output, const std::vector<fs::path> &inputs) {
  std::error_code ignored;
  for (const fs::path &input : inputs)
    if (fs::equivalent(output, input, ignored))
      rlx::fail("the output {} would overwrite the input {}. Give -o another path.",
                output.string(), input.string());
}

} // namespace rlxc::cli
