#pragma once

// What the commands that measure a plan feed it.

#include "tools/cli/Commands.h"

#include <chrono>
#include <random>

namespace rlxc::cli {

template <class Work> double secondsFor(Work work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// Ids that are the same in every run, so that runs can be compared.
class RandomTokens {
public:
  explicit RandomTokens(const rlx::Plan &plan) : vocabulary_(plan.info().vocabularySize) {}

  std::vector<rlx::Token> operator()(size_t count);

private:
  int vocabulary_;
  std::mt19937 random_{1};
};

/// Fails, naming the flag to lower, unless the workload fits in the plan's context.
void checkFits(const Workload &workload, const rlx::Plan &plan);

/// The text of a file or of "-", less what editors and `echo` add: a byte-order mark, the CR of
/// each CRLF and one last newline.
std::string readPlainText(const std::string &argument);

} // namespace rlxc::cli
