#pragma once

// What stands behind the public Plan and Sequence.

#include "rlx/Plan.h"
#include "runtime/core/Executor.h"
#include "runtime/core/KvCache.h"

#include <deque>
#include <map>

namespace rlx {

struct Sequence::State {
  /// First, so that the pools outlive the pages.
  Plan plan;
  std::vector<Token> tokens;
  /// One for each group of caches.
  std::vector<PageTable> tables;
  std::vector<int64_t> returnPoints;
};

struct Plan::State {
  State(const std::filesystem::path &path, const LoadOptions &options);

  void check(std::span<const Feed> feeds) const;
  void forward(std::span<const Feed> feeds, Observer *observer);

  PlanFile file;
  PlanInfo info;
  size_t variant;
  std::map<std::string_view, Bytes> assets;
  std::deque<PagePool> pools;

private:
  /// The part of a feed that is in the step being put together.
  struct Piece {
    Sequence::State *sequence;
    std::span<const Token> tokens;
    std::span<float> logits;
    const Feed *feed;
  };

  void runPieces(Observer *observer);

  /// Guards everything below.
  std::mutex mutex_;
  Executor executor_;
  std::vector<Piece> pieces_;
  Step step_;
  /// Where logits land first, when they are for more than one caller's buffer.
  std::vector<float> mixedLogits_;

  friend class Plan;
};

} // namespace rlx
