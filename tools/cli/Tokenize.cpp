#include "tools/cli/Commands.h"
#include "tools/cli/Console.h"
#include "tools/cli/Paths.h"

#include <fmt/format.h>

namespace rlxc::cli {

void tokenizeCommand(const TokenizeArguments &arguments, const Toolchain *toolchain) {
  if (!arguments.file && !arguments.chat)
    throw UsageError("tokenize needs --file TEXT or --chat REQUEST.json");
  const std::string &path = arguments.file ? *arguments.file : *arguments.chat;
  const std::string input = readArgumentFile(path);
  const rlx::TextCodec codec = toolchain && !namesPlan(arguments.model)
                                   ? toolchain->readCodec(arguments.model)
                                   : rlx::TextCodec::read(planPath(arguments.model));
  if (arguments.render) {
    print(codec.renderChat(input, path));
    return;
  }
  const auto tokens = arguments.chat ? codec.encodeChat(input, path) : codec.encode(input);
  print(fmt::format("[{}]\n", fmt::join(tokens, ", ")));
}

} // namespace rlxc::cli
