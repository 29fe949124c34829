#include "runtime/core/Executor.h"

#include "runtime/core/Observation.h"

#include <chrono>

namespace rlx {
namespace {

/// Each phase is a job, and in an observed step so is each report.
size_t mostJobs(const fb::Variant &variant) {
  size_t count = variant.dispatches()->size();
  if (variant.screen())
    count += variant.kernels()->Get(variant.screen()->kernel())->phases()->size();
  for (const fb::Dispatch *dispatch : *variant.dispatches())
    count += variant.kernels()->Get(dispatch->kernel())->phases()->size();
  return count;
}

void cutIntoBlocks(std::span<const abi::Row> rows, int32_t most, std::vector<abi::Block> &blocks) {
  blocks.clear();
  for (int32_t index = 0; index < std::ssize(rows); ++index) {
    if (index == 0 || rows[index].sequence != rows[index - 1].sequence ||
        blocks.back().count == most)
      blocks.push_back({index, 0});
    ++blocks.back().count;
  }
}

} // namespace

void Step::clear() {
  rows.clear();
  asked.clear();
  given.clear();
  shortlist = nullptr;
  for (auto &group : pages)
    group.clear();
}

void Step::addRow(abi::Row row, abi::Given values, bool isAsked) {
  row.source = static_cast<int32_t>(rows.size());
  rows.push_back(row);
  given.push_back(values);
  if (isAsked)
    asked.push_back(row);
}

ThreadPool Executor::poolFor(const PlanFile &file, size_t variant, int threads) {
  size_t jobs = 0;
  uint64_t scratchBytes = 0;
  for (const fb::Plan *graph : file.graphs()) {
    jobs = std::max(jobs, mostJobs(*graph->variants()->Get(variant)));
    scratchBytes = std::max(scratchBytes, graph->variants()->Get(variant)->scratch_bytes());
  }
  return {threads, jobs, scratchBytes};
}

Executor::Executor(const PlanFile &file, const fb::Plan &plan, size_t variant, ThreadPool &pool,
                   ExpertOffload *offload)
    : file_(file), plan_(plan), variant_(*plan.variants()->Get(variant)), pool_(pool),
      offload_(offload), code_(file.checked(*variant_.code(), "code")),
      screen_(plan.vocabulary_size()) {
  for (const fb::Kernel *kernel : *variant_.kernels()) {
    std::vector<Phase> &phases = kernels_.emplace_back();
    for (const flatbuffers::String *symbol : *kernel->phases())
      phases.push_back({code_.find<abi::CountTasks>(symbol->str() + abi::kCountSuffix),
                        code_.find<abi::RunTask>(symbol->str() + abi::kRunSuffix)});
  }
  for (const fb::Dispatch *description : *variant_.dispatches())
    dispatches_.push_back(load(*description));
  if (variant_.screen())
    bounds_ = load(*variant_.screen());
  jobs_.reserve(mostJobs(variant_));
}

Executor::Dispatch Executor::load(const fb::Dispatch &description) const {
  const auto &operands = *description.operands();
  Dispatch dispatch{&description, variant_.kernels()->Get(description.kernel())};
  dispatch.operands.resize(operands.size());
  dispatch.caches.resize(operands.size());
  const uint32_t streamed = dispatch.kernel->streamed_operand();
  if (streamed < operands.size())
    dispatch.streamedBytes = operands[streamed]->size();
  return dispatch;
}

void Executor::makeRoom(size_t rows) {
  if (rows <= room_)
    return;
  room_ = 0;
  rows = std::max<size_t>(rows, abi::kStepRows);
  arena_ = Mapping::ofZeros(variant_.arena_bytes_per_row() * rows);
  workspace_ =
      Mapping::ofZeros(variant_.workspace_bytes() + variant_.workspace_bytes_per_row() * rows);
  room_ = rows;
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
                     .threads = pool_.threads(),
                     .operands = dispatch.operands.data(),
                     .workspace = workspace_.data(),
                     .streaming = tuner_.current(),
                     .given = step.given.data()};
}

void Executor::addJobs(const Dispatch &dispatch) {
  if (dispatch.launch.rowCount == 0)
    return;
  for (const Phase &phase : kernels_[dispatch.description->kernel()])
    if (const int32_t tasks = phase.count(&dispatch.launch))
      jobs_.push_back({phase.run, &dispatch.launch, tasks});
}

void Executor::run(const Step &step, Observer *observer) {
  makeRoom(step.rows.size());
  const int32_t blockRows = plan_.encoder() ? abi::kEncoderBlockRows : abi::kBlockRows;
  cutIntoBlocks(step.rows, blockRows, blocks_);
  cutIntoBlocks(step.asked, blockRows, askedBlocks_);
  const bool screened = bounds_ && step.shortlist && !observer &&
                        screen_.isWorthTrying(*step.shortlist, step.asked.size());
  std::optional<Observation> observation;
  if (observer)
    observation.emplace(*observer);
  auto runJobs = [&] { observation ? observation->run(pool_, jobs_) : pool_.run(jobs_); };
  jobs_.clear();
  uint64_t streamed = 0;
  for (Dispatch &planned : dispatches_) {
    Dispatch &dispatch = screened && &planned == &dispatches_.back() ? *bounds_ : planned;
    bind(dispatch, step);
    if (offload_ && dispatch.description->experts() && dispatch.launch.rowCount > 0) {
      runJobs();
      runWaves(dispatch);
    } else {
      addJobs(dispatch);
    }
    streamed += dispatch.streamedBytes;
    if (observation && dispatch.launch.rowCount > 0)
      jobs_.push_back(
          observation->jobAfter(*dispatch.kernel, *dispatch.description, dispatch.launch));
  }

  const auto start = std::chrono::steady_clock::now();
  runJobs();
  const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
  if (step.rows.size() == 1 && step.asked.size() == 1 && !offload_)
    tuner_.record(streamed / seconds.count());
  if (screened)
    refineHead(step);
}

void Executor::runWaves(Dispatch &dispatch) {
  jobs_.clear();
  offload_->begin(*dispatch.description, dispatch.launch);
  while (const uint8_t *wave = offload_->nextWave()) {
    dispatch.launch.experts = wave;
    addJobs(dispatch);
    pool_.run(jobs_);
    jobs_.clear();
  }
}

void Executor::refineHead(const Step &step) {
  Dispatch &head = dispatches_.back();
  bind(head, step);
  auto compute = [&](std::span<const int32_t> panels) {
    if (panels.empty())
      return;
    head.launch.panels = panels.data();
    head.launch.panelCount = std::ssize(panels);
    jobs_.clear();
    addJobs(head);
    pool_.run(jobs_);
  };
  const std::span logits(step.output, step.asked.size() * plan_.vocabulary_size());
  compute(screen_.firstPanels(logits, *step.shortlist, step.fed));
  compute(screen_.secondPanels(logits, *step.shortlist));
}

} // namespace rlx
