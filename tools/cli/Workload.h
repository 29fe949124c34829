#pragma once

// What the commands that run a plan feed it, and say of it.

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

  /// Those of a block differ, as far as the vocabulary allows.
  std::vector<rlx::Token> operator()(size_t count, size_t blockLength = 1);

private:
  int vocabulary_;
  std::mt19937 random_{1};
};

inline int64_t inWholeBlocks(int64_t tokens, int64_t blockLength) {
  return (tokens + blockLength - 1) / blockLength * blockLength;
}

/// Inputs for an encoder, which are the same in every run. Where it takes any size, an image has
/// 256 tokens and a sound 250.
class RandomBatch {
public:
  RandomBatch(const rlx::Plan &encoder, size_t count);

  /// "images" or "sounds".
  std::string_view unit() const;
  int height() const { return items_.front().height; }
  int width() const { return items_.front().width; }
  void encode(rlx::Observer *observer = nullptr) const { encoder_.encode(items_, observer); }

private:
  const rlx::Plan &encoder_;
  std::vector<float> values_;
  std::vector<float> features_;
  std::vector<rlx::EncoderItem> items_;
};

/// The plan, or the tower of it that the workload names. Errors call it by `name`.
rlx::Plan measuredPart(const rlx::Plan &plan, const Workload &workload, const std::string &name);

/// The workload with whole blocks to decode, or for an encoder with no tokens. Fails, naming the
/// flag to lower, unless that fits in the plan's context.
Workload fitted(Workload workload, const rlx::Plan &plan, size_t blockLength);

double hitRate(const rlx::ExpertUse &use);

/// Tells on standard error how the experts were found so far, if they are under a budget.
void noteExpertUse(const rlx::Plan &plan);

/// The text of a file or of "-", less what editors and `echo` add: a byte-order mark, the CR of
/// each CRLF and one last newline.
std::string readPlainText(const std::string &argument);

} // namespace rlxc::cli
