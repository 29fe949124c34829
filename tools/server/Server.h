#pragma once

#include "runtime/generation/Scheduler.h"
#include "tools/server/Guard.h"

namespace rlxc::server {

struct ServerOptions {
  /// What the API calls the model.
  std::string name;
  /// Whether a request for a model of another name is refused.
  bool checksName = false;
  bool speculate = true;
  Guard guard;
  rlx::Scheduler::Limits limits;
  /// If given, it gets a line for each response, from one thread at a time.
  std::function<void(std::string_view)> log;
};

/// OpenAI's API and the chat page, for a language model or an encoder.
std::unique_ptr<Handler> makeHandler(rlx::Model model, ServerOptions options);

} // namespace rlxc::server
