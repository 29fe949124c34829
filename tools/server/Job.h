#pragma once

#include "tools/server/Service.h"

namespace rlxc::server {

/// A request for text, checked and tokenized.
struct Job {
  bool isChat = false;
  std::vector<rlx::Prompt> prompts;
  /// What the replies to each prompt start with.
  std::vector<std::string> echoes;
  /// For each prompt.
  size_t choices = 1;
  rlx::GenerateOptions options;
  bool streams = false;
  bool streamsUsage = false;
};

Job readChat(Service &service, Exchange &exchange, Field &request);
Job readCompletion(const Service &service, Field &request);

} // namespace rlxc::server
