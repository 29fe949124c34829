#pragma once

#include "tools/cli/Commands.h"
#include "tools/server/Server.h"

namespace rlxc::cli {

struct ServeArguments {
  /// The model, and how to compile and load it.
  RunArguments source;
  server::HttpOptions http;
  server::ServerOptions options;
  std::optional<std::string> apiKey;
  std::optional<std::string> apiKeyFile;
  bool logs = false;
};

void serveCommand(const ServeArguments &arguments, const Toolchain *toolchain);

} // namespace rlxc::cli
