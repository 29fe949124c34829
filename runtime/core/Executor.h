#pragma once

#include "runtime/core/CodeLibrary.h"
#include "runtime/core/ExpertOffload.h"
#include "runtime/core/HeadScreen.h"
#include "runtime/core/PlanFile.h"
#include "runtime/core/StreamTuner.h"
#include "runtime/core/ThreadPool.h"

#include <optional>

namespace rlx {

/// The inputs of one step. Its vectors are reused, so that a step allocates nothing.
struct Step {
  std::vector<abi::Row> rows;
  std::vector<abi::Row> asked;
  /// One for each of `rows`.
  std::vector<abi::Given> given;
  /// For each group of caches, each sequence's pages.
  std::vector<std::vector<std::byte *const *>> pages;
  /// One row of logits for each asked row.
  float *output = nullptr;
  /// If given, only these logits need be exact, and `fed` counts among its adjusted tokens.
  const Shortlist *shortlist = nullptr;
  std::span<const Token> fed;

  void clear();
  void addRow(abi::Row row, abi::Given values, bool isAsked);
};

/// Runs one variant's dispatches on the CPU. One caller at a time.
class Executor {
public:
  /// `plan` is one of the file's graphs. Without `offload`, all its experts are held.
  Executor(const PlanFile &file, const fb::Plan &plan, size_t variant, ThreadPool &pool,
           ExpertOffload *offload);

  /// A pool that serves this variant of all the file's graphs.
  static ThreadPool poolFor(const PlanFile &file, size_t variant, int threads);

  void run(const Step &step, Observer *observer = nullptr);

private:
  struct Phase {
    abi::CountTasks *count;
    abi::RunTask *run;
  };
  struct Dispatch {
    const fb::Dispatch *description;
    const fb::Kernel *kernel;
    std::vector<void *> operands;
    std::vector<abi::Cache> caches;
    /// Of the weights that it reads from end to end.
    uint64_t streamedBytes;
    abi::Launch launch;
  };

  Dispatch load(const fb::Dispatch &description) const;
  void makeRoom(size_t rows);
  void bind(Dispatch &dispatch, const Step &step);
  void addJobs(const Dispatch &dispatch);
  void runWaves(Dispatch &dispatch);
  void refineHead(const Step &step);

  const PlanFile &file_;
  const fb::Plan &plan_;
  const fb::Variant &variant_;
  ThreadPool &pool_;
  ExpertOffload *offload_;
  CodeLibrary code_;
  std::vector<std::vector<Phase>> kernels_;
  std::vector<Dispatch> dispatches_;
  /// Present if the plan has a screen for its head.
  std::optional<Dispatch> bounds_;
  HeadScreen screen_;
  StreamTuner tuner_;
  /// The rows that the arena and the workspace have room for.
  size_t room_ = 0;
  Mapping arena_;
  Mapping workspace_;
  std::vector<abi::Block> blocks_;
  std::vector<abi::Block> askedBlocks_;
  std::vector<Job> jobs_;
};

} // namespace rlx
