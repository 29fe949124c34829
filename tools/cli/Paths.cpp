#include "tools/cli/Paths.h"

#include "runtime/support/Fail.h"
#include "runtime/support/File.h"

#include <array>
#include <cstdio>

namespace fs = std::filesystem;

namespace rlxc::cli {

bool namesPlan(const std::string &argument) {
  std::error_code ignored;
  return fs::exists(argument, ignored) && !fs::is_directory(argument, ignored);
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
