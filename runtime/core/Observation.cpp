#include "runtime/core/Observation.h"

#include "runtime/core/Routes.h"
#include "runtime/support/Fail.h"

#include <algorithm>

namespace rlx {
namespace {

using Clock = std::chrono::steady_clock;

static_assert(static_cast<int>(Arithmetic::Bf16) == static_cast<int>(fb::Arithmetic::Bf16) &&
              static_cast<int>(Arithmetic::Int8) == static_cast<int>(fb::Arithmetic::Int8));

/// Every row multiplies with each position that it sees, but rows share the reading of it.
void addAttention(const fb::Work &work, std::span<const abi::Row> rows, DispatchReport &report) {
  const fb::Attention &attention = *work.attention();
  const int64_t window = attention.window();
  int64_t readUpTo = 0;
  for (size_t index = 0; index < rows.size(); ++index) {
    if (index > 0 && rows[index].sequence != rows[index - 1].sequence)
      readUpTo = 0;
    const int64_t next = rows[index].position + 1;
    const int64_t end = work.looks_ahead() ? rows[index].spanEnd : next;
    const int64_t begin = window == 0 ? 0 : std::max<int64_t>(0, next - window);
    // One product with the keys, and one with the values.
    report.operations += 4 * (end - begin) * attention.heads() * attention.head_size();
    report.bytes += (end - std::max(begin, readUpTo)) * attention.position_bytes();
    readUpTo = end;
  }
}

/// Each expert that any row chose is read once.
void addExperts(const fb::Dispatch &dispatch, const abi::Launch &launch, DispatchReport &report) {
  const fb::Experts &experts = *dispatch.experts();
  std::vector<int32_t> rows(experts.count());
  countChoices(experts, launch, rows);
  const uint64_t chosen = experts.count() - std::ranges::count(rows, 0);
  for (const uint32_t operand : *experts.weights()) {
    const uint64_t bytes = dispatch.operands()->Get(operand)->size() / experts.count() * chosen;
    report.bytes += bytes;
    report.weightBytes += bytes;
  }
}

} // namespace

Job Observation::jobAfter(const fb::Kernel &kernel, const fb::Dispatch &dispatch,
                          const abi::Launch &launch) {
  const fb::Work *work = dispatch.work();
  if (!work)
    fail("the plan does not say what its kernels do. Compile the model again.");
  Pending &pending = pending_.emplace_back(launch, this, &dispatch);
  for (const fb::PlainResult *result : *work->results())
    pending.results.push_back({{static_cast<const float *>(launch.operands[result->operand()]),
                                static_cast<size_t>(launch.rowCount * result->width())},
                               result->residual()});
  pending.report = {.kernel = kernel.name()->string_view(),
                    .layer = work->layer(),
                    .rows = static_cast<int>(launch.rowCount),
                    .bytes = work->weight_bytes() + launch.rowCount * work->row_bytes(),
                    .weightBytes = work->weight_bytes(),
                    .operations = 2 * work->multiply_adds() * launch.rowCount,
                    .arithmetic = static_cast<Arithmetic>(work->arithmetic()),
                    .results = pending.results};
  if (work->attention())
    addAttention(*work, std::span(launch.rows, launch.rowCount), pending.report);

  auto task = [](const abi::Launch *self, int64_t, std::byte *) {
    const auto &due = static_cast<const Pending &>(*self);
    due.observation->deliver(due);
  };
  return {task, &pending, 1};
}

void Observation::deliver(const Pending &due) {
  DispatchReport report = due.report;
  report.start = resumed_;
  report.seconds = std::chrono::duration<double>(Clock::now() - resumed_).count();
  try {
    if (due.dispatch->experts())
      addExperts(*due.dispatch, due, report);
    if (!thrown_)
      observer_.observe(report);
  } catch (...) {
    thrown_ = std::current_exception();
  }
  resumed_ = Clock::now();
}

void Observation::run(ThreadPool &pool, std::span<const Job> jobs) {
  if (resumed_ == Clock::time_point())
    resumed_ = Clock::now();
  pool.run(jobs);
  if (thrown_)
    std::rethrow_exception(thrown_);
}

} // namespace rlx
