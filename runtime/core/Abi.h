#pragma once

// The contract between the runtime and generated CPU code. A change here is a new plan format.

#include <cstddef>
#include <cstdint>

namespace rlx::abi {

/// The most rows in one step, unless one span or one encoder's input has more.
inline constexpr int64_t kStepRows = 512;
/// The most rows in a Block of a language model, and of an encoder.
inline constexpr int64_t kBlockRows = 24;
inline constexpr int64_t kEncoderBlockRows = 102;
/// The positions in a page of the cache. Attention treats each page as one segment.
inline constexpr int64_t kPagePositions = 128;
/// The output columns in a panel of weights.
inline constexpr int64_t kPanelColumns = 64;
/// The most rows that the head's screen takes.
inline constexpr int64_t kScreenRows = 8;
/// Operands and scratch memory start on a cache line.
inline constexpr int64_t kAlignment = 64;

struct Row {
  int32_t token;
  int32_t position;
  /// One past the last position of the row's span.
  int32_t spanEnd;
  /// An index into Cache::pages.
  int32_t sequence;
  /// The row's index among all rows of the step.
  int32_t source;
};

/// What the caller gave for a row.
struct Given {
  /// Null if the row is just a token.
  const float *values;
  /// A patch's column and row in its image. A class row has -1 for both.
  int32_t x;
  int32_t y;
};

/// Neighbouring rows of one sequence, in order of position.
struct Block {
  int32_t first;
  int32_t count;
};

/// What a cache operand points to. One page holds every layer of a group of caches.
struct Cache {
  /// pages[sequence][position / kPagePositions]
  std::byte *const *const *pages;
  /// Where in a page this layer starts.
  int64_t offset;
};

/// How a thread reads weights in a step with few rows. It never changes a result.
struct Streaming {
  /// The places that it reads side by side, from 1 to kMostStreams. A task may take up to twice
  /// as many, to divide the work evenly.
  int64_t streams;
  /// How far ahead of each it prefetches; four times this for weights of under a byte.
  int64_t prefetchBytes;
};
inline constexpr int64_t kMostStreams = 8;

/// One dispatch over one set of rows.
struct Launch {
  const Row *rows;
  const Block *blocks;
  int64_t rowCount;
  int64_t blockCount;
  /// Guides how finely work is cut up, and never changes a result.
  int64_t threads;
  /// The kernel's inputs, then its results.
  void *const *operands;
  /// Shared by all threads, and kept from one phase of a dispatch to the next.
  std::byte *workspace;
  Streaming streaming;
  /// For a head that has a screen: the only panels to compute, unless there are none.
  const int32_t *panels;
  int64_t panelCount;
  /// One for each of all rows of the step.
  const Given *given;
  /// For a kernel of experts: a flag for each. Results that others would give are left as they are.
  /// Null runs all.
  const uint8_t *experts;
};

/// A kernel is a list of phases. The tasks of a phase may run in any order and on any thread, and
/// all finish before the next phase starts. A phase exports `<symbol>.count` and `<symbol>.run`.
using CountTasks = int64_t(const Launch *launch);
using RunTask = void(const Launch *launch, int64_t task, std::byte *scratch);

inline constexpr const char *kCountSuffix = ".count";
inline constexpr const char *kRunSuffix = ".run";

} // namespace rlx::abi
