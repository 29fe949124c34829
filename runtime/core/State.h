#pragma once

// What stands behind the public Plan and Sequence.

#include "rlx/Plan.h"
#include "runtime/core/Executor.h"
#include "runtime/core/KvCache.h"
#include "runtime/core/Turns.h"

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
  /// The tokens before this have led to logits that were numbers.
  int64_t soundLength = 0;
  /// Whether later ones have not. Attention gives a NaN in a page to rows that do not see it too,
  /// as it multiplies by zero, so no page that they were written to can be kept.
  bool overflowed = false;
};

/// What a plan shares with its towers.
struct LoadedFile {
  LoadedFile(const std::filesystem::path &path, const LoadOptions &options);

  PlanFile file;
  size_t variant;
  std::map<std::string_view, Bytes> assets;
  /// Held for one step at a time. It guards the pool, and all that a graph keeps for its steps.
  Turns mutex;
  ThreadPool pool;
  /// For the first graph. Null if all experts are held.
  std::unique_ptr<ExpertOffload> offload;
};

struct Plan::State {
  State(std::shared_ptr<LoadedFile> loaded, const fb::Plan &description, PlanInfo info);

  // In Forward.cpp.
  void check(std::span<const Feed> feeds) const;
  void forward(std::span<const Feed> feeds, Observer *observer);

  // In Encode.cpp.
  void check(std::span<const EncoderItem> items) const;
  void encode(std::span<const EncoderItem> items, Observer *observer);

  std::shared_ptr<LoadedFile> loaded;
  const fb::Plan &description;
  PlanInfo info;
  std::deque<PagePool> pools;
  std::vector<Plan> towers;
  Executor executor;

private:
  /// The tokens of a feed that are in the step being put together.
  struct Piece {
    const Feed *feed;
    size_t begin;
    size_t end;
    std::span<float> logits;
  };

  void addRows(const Piece &piece, int32_t sequence);
  void runPieces(Observer *observer);
  void runItems(std::span<const EncoderItem> items, Observer *observer);

  std::vector<Piece> pieces_;
  Step step_;
  /// Where results land first, when they are for more than one caller's buffer.
  std::vector<float> mixed_;
  std::vector<float> patches_;
};

} // namespace rlx
