#include "runtime/core/Executor.h"

#include "runtime/core/Observation.h"

#include <optional>

namespace rlx {
namespace {

/// Each phase is a job, and in an observed step so is each report.
size_t mostJobs(const fb::Variant &variant) {
  size_t count = variant.dispatches()->size();
  for (const fb::Dispatch *dispatch : *variant.dispatches())
    count += variant.kernels()->Get(dispatch->kernel())->phases()->size();
  return count;
}

void cutIntoBlocks(std::span<const abi::Row> rows, std::vector<abi::Block> &blocks) {
  blocks.clear();
  for (int32_t index = 0; index < std::ssize(rows); ++index) {
    if (index == 0 || rows[index].sequence != rows[index - 1].sequence ||
        blocks.back().count == abi::kBlockRows)
      blocks.push_back({index, 0});
    ++blocks.back().count;
  }
}

} // namespace

Executor::Executor(const PlanFile &file, const fb::Variant &variant, int threads)
    : file_(file), code_(file.checked(*variant.code(), "code")),
      arena_(Mapping::ofZeros(variant.arena_bytes_per_row() * abi::kStepRows)),
      workspace_(Mapping::ofZeros(variant.workspace_bytes())),
      pool_(threads, mostJobs(variant), variant.scratch_bytes()) {
  for (const fb::Kernel *kernel : *variant.kernels()) {
    std::vector<Phase> &phases = kernels_.emplace_back();
    for (const flatbuffers::String *symbol : *kernel->phases())
      phases.push_back({code_.find<abi::CountTasks>(symbol->str() + abi::kCountSuffix),
                        code_.find<abi::RunTask>(symbol->str() + abi::kRunSuffix)});
  }
  for (const fb::Dispatch *description : *variant.dispatches()) {
    const auto &operands = *description->operands();
    const fb::Kernel *kernel = variant.kernels()->Get(description->kernel());
    Dispatch &dispatch = dispatches_.emplace_back(description, kernel);
    dispatch.operands.resize(operands.size());
    dispatch.caches.resize(operands.size());
    const uint32_t streamed = kernel->streamed_operand();
    if (streamed < operands.size() && operands[streamed]->space() == fb::Space::Weights)
      dispatch.stream = {file.data() + operands[streamed]->offset(), operands[streamed]->size()};
  }
  jobs_.reserve(mostJobs(variant));
}

void Executor::bind(Dispatch &dispatch, const Step &step) {
  const auto &operands = *dispatch.description->operands();
  for (size_t index = 0; index < operands.size(); ++index) {
    const fb::Operand &operand = *operands[index];
    void *&address = dispatch.operands[index];
    switch (operand.space()) {
    case fb::Space::Weights:
      address = const_cast<std::byte *>(file_.data()) + operand.offset();
      break;
    case fb::Space::Arena:
      address = arena_.data() + operand.offset() * step.rows.size();
      break;
    case fb::Space::Cache:
      dispatch.caches[index] = {step.pages[operand.group()].data(),
                                static_cast<int64_t>(operand.offset())};
      address = &dispatch.caches[index];
      break;
    case fb::Space::Output:
      address = step.output;
      break;
    }
  }
  const bool all = dispatch.description->rows() == fb::RowSet::All;
  const std::vector<abi::Row> &rows = all ? step.rows : step.asked;
  const std::vector<abi::Block> &blocks = all ? blocks_ : askedBlocks_;
  dispatch.launch = {.rows = rows.data(),
                     .blocks = blocks.data(),
                     .rowCount = std::ssize(rows),
                     .blockCount = std::ssize(blocks),
                     .threads = threads(),
                     .operands = dispatch.operands.data(),
                     .workspace = workspace_.data()};
}

void Executor::run(const Step &step, Observer *observer) {
  cutIntoBlocks(step.rows, blocks_);
  cutIntoBlocks(step.asked, askedBlocks_);
  jobs_.clear();
  std::optional<Observation> observation;
  if (observer)
    observation.emplace(*observer);
  for (Dispatch &dispatch : dispatches_) {
    bind(dispatch, step);
    if (dispatch.launch.rowCount == 0)
      continue;
    for (const Phase &phase : kernels_[dispatch.description->kernel()])
      if (const int32_t tasks = phase.count(&dispatch.launch))
        jobs_.push_back({phase.run, &dispatch.launch, tasks, dispatch.stream});
    if (observation)
      jobs_.push_back(
          observation->jobAfter(*dispatch.kernel, *dispatch.description, dispatch.launch));
  }
  if (observation)
    observation->run(pool_, jobs_);
  else
    pool_.run(jobs_);
}

} // namespace rlx
