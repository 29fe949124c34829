#include "tools/cli/Serve.h"

#include "runtime/support/Fail.h"
#include "tools/cli/Console.h"
#include "tools/cli/Workload.h"

#include <algorithm>

namespace fs = std::filesystem;

namespace rlxc::cli {
namespace {

/// Empty if none was given. One that is given empty is an error, as it would let everyone in.
std::string readApiKey(const ServeArguments &arguments) {
  std::string key;
  std::string source;
  if (arguments.apiKey) {
    key = *arguments.apiKey;
    source = "--api-key";
  } else if (arguments.apiKeyFile) {
    key = readPlainText(*arguments.apiKeyFile);
    source = *arguments.apiKeyFile;
  } else if (const char *value = std::getenv("RLX_API_KEY")) {
    key = value;
    source = "RLX_API_KEY";
  } else {
    return {};
  }
  key.erase(key.find_last_not_of(" \t\r\n") + 1);
  if (key.empty() || !std::ranges::all_of(key, [](char c) { return c > ' ' && c <= '~'; }))
    rlx::fail("{} must hold one API key, of ASCII characters without spaces", source);
  return key;
}

/// A hub id as it is, and of a path only the last name, which tells clients nothing of the disk.
std::string modelName(const std::string &model) {
  if (!fs::exists(model))
    return model;
  const fs::path path = fs::absolute(model).lexically_normal();
  if (!fs::is_directory(path))
    return path.stem();
  return (path.has_filename() ? path : path.parent_path()).filename();
}

} // namespace

void serveCommand(const ServeArguments &arguments, const Toolchain *toolchain) {
  server::ServerOptions options = arguments.options;
  options.guard.apiKey = readApiKey(arguments);
  options.guard.hosts.push_back(arguments.http.host);
  options.speculate = !arguments.source.noSpeculation;
  options.checksName = !options.name.empty();
  if (options.name.empty())
    options.name = modelName(arguments.source.model);
  if (arguments.logs)
    options.log = note;

  server::HttpServer http(arguments.http);
  if (!http.isLoopback() && options.guard.apiKey.empty())
    note(fmt::format("note: anyone who can reach {} may use the model. Set RLX_API_KEY to ask for "
                     "a key.",
                     http.url()));
  const rlx::Model model = loadModel(arguments.source, toolchain);
  if (model.plan().info().network)
    rlx::fail("{} is a network of tensors, for which there is no endpoint. Use `rlx eval`.",
              arguments.source.model);
  const auto handler = server::makeHandler(model, options);
  http.run(*handler, [&] { print(fmt::format("Serving {} at {}\n", options.name, http.url())); });
}

} // namespace rlxc::cli
