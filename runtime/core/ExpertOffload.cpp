#include "runtime/core/ExpertOffload.h"

#include "runtime/core/Host.h"
#include "runtime/core/Routes.h"
#include "runtime/support/Fail.h"

#include <algorithm>

namespace rlx {
namespace {

/// The window takes this part of a budget, but no more than so many experts.
constexpr uint64_t kWindowShare = 8;
constexpr uint64_t kWindowExperts = 32;
/// The disk works on the rest of the window while one wave computes.
constexpr uint64_t kWavesInWindow = 3;

/// What an automatic budget leaves free: caches for so many tokens, a step's buffers and the
/// tokenizer, and a part of all memory for other programs.
constexpr int kRoomTokens = 8192;
constexpr uint64_t kRoomBytes = 256 << 20;
constexpr uint64_t kRoomShare = 16;

uint64_t budgetThatFits(const PlanInfo &info, uint64_t memory) {
  uint64_t taken = info.weightBytes - info.expertBytes + kRoomBytes + memory / kRoomShare;
  for (const PlanInfo::Cache &cache : info.caches)
    taken += cache.bytesPerToken *
             std::min({info.context, kRoomTokens, cache.window ? cache.window : INT32_MAX});
  return memory - std::min(memory, taken);
}

bool shareExperts(const fb::Dispatch &a, const fb::Dispatch &b) {
  return a.experts()->layer() == b.experts()->layer() &&
         a.experts()->count() == b.experts()->count() && a.rows() == b.rows();
}

uint64_t bytesPerExpert(std::span<const fb::Dispatch *const> layer) {
  uint64_t bytes = 0;
  for (const fb::Dispatch *dispatch : layer)
    bytes += ExpertBank::partBytes(*dispatch);
  return bytes;
}

/// Spreads system calls over the pool's threads. `work` must not throw.
template <class Work> void inParallel(ThreadPool &pool, size_t count, const Work &work) {
  struct Carrier : abi::Launch {
    const Work *work;
  } const carrier{{}, &work};
  auto task = [](const abi::Launch *self, int64_t index, std::byte *) {
    (*static_cast<const Carrier *>(self)->work)(index);
  };
  const Job job{task, &carrier, static_cast<int32_t>(count)};
  if (count > 0)
    pool.run({&job, 1});
}

} // namespace

std::unique_ptr<ExpertOffload> ExpertOffload::create(const PlanFile &file, size_t variant,
                                                     ThreadPool &pool, const LoadOptions &options,
                                                     const std::filesystem::path &root) {
  if (options.refreshInterval < 1)
    fail("the refresh interval is {}, but must be at least 1 step", options.refreshInterval);
  std::vector<Layer> layers;
  for (const fb::Dispatch *dispatch : *file.description().variants()->Get(variant)->dispatches()) {
    if (!dispatch->experts())
      continue;
    if (layers.empty() || !shareExperts(*layers.back().front(), *dispatch))
      layers.emplace_back();
    layers.back().push_back(dispatch);
  }
  if (layers.empty() && options.expertBudget)
    fail("{} has no experts, so it takes no expert budget", file.name());
  if (layers.empty())
    return nullptr;

  uint64_t minimum = 0;
  for (const Layer &layer : layers)
    minimum = std::max(minimum, bytesPerExpert(layer));
  const PlanInfo info = file.info();
  const uint64_t budget = options.expertBudget
                              ? *options.expertBudget
                              : std::max(minimum, budgetThatFits(info, usableMemory(root)));
  if (budget < minimum)
    fail("an expert budget of {} is too small for {}: the minimum is {} bytes, for one expert",
         formatBytes(budget), file.name(), minimum);
  if (budget >= info.expertBytes)
    return nullptr;
  const uint64_t window = std::clamp(budget / kWindowShare, minimum, kWindowExperts * minimum);
  return std::unique_ptr<ExpertOffload>(
      new ExpertOffload(file, pool, layers, budget, window, options.refreshInterval));
}

ExpertOffload::ExpertOffload(const PlanFile &file, ThreadPool &pool, std::span<const Layer> layers,
                             uint64_t budget, uint64_t window, int interval)
    : file_(file), pool_(pool), budget_(budget), window_(window) {
  uint64_t left = budget - window;
  for (size_t index = 0; index < layers.size(); ++index) {
    const Layer &layer = layers[index];
    const uint64_t count = layer.front()->experts()->count();
    const uint64_t places = std::min(count, left / (layers.size() - index) / bytesPerExpert(layer));
    left -= places * bytesPerExpert(layer);
    policies_.emplace_back(count, places, interval);
    for (const fb::Dispatch *dispatch : layer)
      stages_.push_back({dispatch, index, ExpertBank(file, *dispatch),
                         ExpertBank::partBytes(*dispatch), std::vector<bool>(count)});
    rows_.reserve(count);
    flags_.reserve(count);
    gaps_.reserve(count);
    queue_.reserve(count * layer.size());
  }
}

void ExpertOffload::begin(const fb::Dispatch &dispatch, const abi::Launch &launch) {
  stage_ = &*std::ranges::find(stages_, &dispatch, &Stage::dispatch);
  residentRan_ = false;
  if (stage_ == stages_.data() || stage_[-1].layer != stage_->layer)
    beginLayer(launch);
}

void ExpertOffload::beginLayer(const abi::Launch &launch) {
  const fb::Experts &experts = *stage_->dispatch->experts();
  rows_.assign(experts.count(), 0);
  countChoices(experts, launch, rows_);
  policies_[stage_->layer].observe(rows_);
  for (size_t expert = 0; expert < rows_.size(); ++expert)
    if (rows_[expert] > 0)
      ++(stage_->mapped[expert] ? hits_ : misses_);

  queue_.clear();
  used_ = 0;
  requested_ = 0;
  for (Stage &stage : stages_)
    for (size_t expert = 0; stage.layer == stage_->layer && expert < rows_.size(); ++expert)
      if (rows_[expert] > 0 && !stage.mapped[expert])
        queue_.push_back({&stage, expert});
  readAhead();
}

const uint8_t *ExpertOffload::nextWave() {
  flags_.assign(rows_.size(), 0);
  // Experts that have just lost their place still serve this step.
  if (!std::exchange(residentRan_, true) && flagResident())
    return flags_.data();
  dropCold();
  readAhead();
  return fetchWave() ? flags_.data() : nullptr;
}

bool ExpertOffload::flagResident() {
  for (size_t expert = 0; expert < rows_.size(); ++expert)
    flags_[expert] = rows_[expert] > 0 && stage_->mapped[expert];
  return std::ranges::count(flags_, 1) > 0;
}

void ExpertOffload::readAhead() {
  const size_t first = requested_;
  uint64_t bytes = 0;
  for (requested_ = used_; requested_ < queue_.size(); ++requested_) {
    bytes += queue_[requested_].stage->partBytes;
    if (bytes > window_)
      break;
  }
  inParallel(pool_, requested_ - first, [&](size_t index) {
    const Miss &miss = queue_[first + index];
    miss.stage->bank.request(miss.expert);
  });
}

bool ExpertOffload::fetchWave() {
  const size_t first = used_;
  const size_t most = std::max<size_t>(1, window_ / kWavesInWindow / stage_->partBytes);
  while (used_ < requested_ && used_ - first < most && queue_[used_].stage == stage_)
    ++used_;
  const std::span wave = std::span(queue_).subspan(first, used_ - first);

  std::atomic<int> error = 0;
  inParallel(pool_, wave.size(), [&](size_t index) {
    if (const int failure = stage_->bank.map(wave[index].expert))
      error = failure;
  });
  if (error != 0) {
    stage_->bank.drop(0, rows_.size());
    stage_->mapped.assign(rows_.size(), false);
    fail("cannot read an expert from {}: {}", file_.name(),
         error == EFAULT ? "the file has been cut off, or its disk has failed"
                         : std::strerror(error));
  }
  for (const Miss &miss : wave) {
    stage_->mapped[miss.expert] = true;
    flags_[miss.expert] = 1;
  }
  bytesFetched_ += wave.size() * stage_->partBytes;
  return !wave.empty();
}

void ExpertOffload::dropCold() {
  // Each gap reaches from one held expert to the next, so that pages between cold experts go too.
  const ExpertPolicy &policy = policies_[stage_->layer];
  std::vector<bool> &mapped = stage_->mapped;
  gaps_.clear();
  for (size_t first = 0, end = 0; first < mapped.size(); first = ++end) {
    bool anyMapped = false;
    for (; end < mapped.size() && !(mapped[end] && policy.isHot(end)); ++end) {
      anyMapped |= mapped[end];
      mapped[end] = false;
    }
    if (anyMapped)
      gaps_.emplace_back(first, end);
  }
  inParallel(pool_, gaps_.size(),
             [&](size_t index) { stage_->bank.drop(gaps_[index].first, gaps_[index].second); });
}

} // namespace rlx
