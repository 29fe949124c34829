#include "runtime/generation/Scheduler.h"

#include "runtime/core/Abi.h"
#include "runtime/generation/Generator.h"
#include "runtime/generation/PrefixCache.h"
#include "runtime/generation/Submission.h"
#include "runtime/support/Fail.h"

#include <algorithm>
#include <future>
#include <thread>

namespace rlx {
namespace {

using detail::Computed;

/// Prompts get the rows of a step that replies leave, but never fewer than this.
constexpr size_t kLeastPromptRows = 128;
/// Fewer shared tokens than this are quicker to compute again than to wait or cut a chunk for.
constexpr size_t kWorthSharing = 32;

/// What the choices of a request have in common.
struct Common {
  Prompt prompt;
  /// The prompt as one of them computed it, whether or not the cache has room for that.
  std::optional<Computed> computed;
};

/// A choice, from its submission to its end.
struct Job {
  std::shared_ptr<Submission> submission;
  size_t choice;
  std::shared_ptr<Common> common;
  TextCallback onText;
  GenerateOptions options;
  std::unique_ptr<Generator> generator;
  /// Absent until its first step.
  std::optional<Computed> computed;
  /// Where its prompt leaves an earlier one whose window was forgotten there, or 0. It keeps a
  /// return point there, so that a third prompt with this start need not compute it.
  size_t fork = 0;
  /// Whether it has had sound logits. Until then an overflow may hide in its keys and values, which
  /// would spoil other prompts, so it is not shared.
  bool proven = false;
  std::exception_ptr error;

  bool isOver() const { return error || generator->done(); }

  template <class Work> void attempt(Work work) {
    try {
      work();
    } catch (...) {
      error = std::current_exception();
    }
  }

  /// Whether `other` is computing a part of this prompt.
  bool gainsFrom(const Job &other) const {
    if (!other.computed || other.isOver() || other.proven)
      return false;
    const std::vector<Token> &ours = common->prompt.tokens;
    const size_t equal =
        std::ranges::mismatch(ours, other.common->prompt.tokens).in1 - ours.begin();
    return common == other.common || equal >= other.generator->cachedTokens() + kWorthSharing;
  }
};

} // namespace

struct Scheduler::State {
  State(Model given, const Limits &limits)
      : model(std::move(given)), limits(limits), cache(model.plan(), limits.cacheBytes) {}

  void run();
  /// Waits for work, and moves jobs to free slots. False once there will be no more.
  bool admit();
  void step();
  void start(Job &job);
  /// Adds a job to the step, and returns its rows.
  size_t gather(Job &job, size_t promptRows, size_t replies);
  void forward();
  void take(Job &job, std::span<float> rows);
  /// Ends those that are over or cancelled.
  void retire();

  const Model model;
  const Limits limits;

  // Guarded by `mutex`.
  std::mutex mutex;
  std::condition_variable submitted;
  std::list<Job> queue;
  std::vector<std::shared_future<void>> deliveries;
  Counters counters;
  bool draining = false;

  std::atomic<bool> stopping = false;
  std::thread thread;

  // The thread's own.
  PrefixCache cache;
  /// In order of arrival.
  std::list<Job> running;
  /// Of the step, side by side.
  std::vector<Job *> batch;
  std::vector<Feed> feeds;
  std::vector<size_t> logitRows;
  /// The step's logits are back to back, so that the plan writes them in place.
  std::unique_ptr<float[]> logits;
  size_t logitsSize = 0;
};

void Scheduler::State::run() {
  while (admit()) {
    retire();
    step();
    retire();
  }
}

bool Scheduler::State::admit() {
  std::unique_lock lock(mutex);
  submitted.wait(lock, [&] { return stopping || !running.empty() || !queue.empty(); });
  for (auto next = queue.begin(); next != queue.end();) {
    const auto job = next++;
    if (stopping)
      job->submission->cancel();
    // One that was cancelled takes no slot: it is retired before the step.
    if (running.size() < limits.slots || job->submission->isCancelled(job->choice))
      running.splice(running.end(), queue, job);
  }
  counters.running = running.size();
  return !running.empty();
}

void Scheduler::State::retire() {
  for (auto next = running.begin(); next != running.end();) {
    const auto job = next++;
    if (stopping)
      job->submission->cancel();
    if (!job->isOver() && job->submission->isCancelled(job->choice))
      job->attempt([&] { job->generator->poll(); });
    if (!job->isOver())
      continue;
    Generation result;
    if (!job->error)
      job->attempt([&] {
        result = job->generator->finish();
        if (job->proven)
          cache.keep(*job->computed);
      });
    {
      // Before the last callback, whose caller may count on the free slot.
      const std::lock_guard lock(mutex);
      --counters.running;
      counters.cacheBytes = cache.bytes();
    }
    if (job->error)
      job->submission->postError(job->choice, std::move(job->error));
    else
      job->submission->postDone(job->choice, std::move(result));
    running.erase(job);
  }
}

void Scheduler::State::step() {
  batch.clear();
  feeds.clear();
  logitRows.clear();
  const auto replying = [](const Job &job) { return job.computed && !job.generator->inPrompt(); };
  size_t rows = 0;
  for (Job &job : running)
    if (replying(job))
      job.attempt([&] { rows += gather(job, 0, running.size()); });

  const size_t most = std::max<size_t>(abi::kStepRows, rows + kLeastPromptRows);
  for (Job &job : running) {
    if (rows >= most || replying(job))
      continue;
    if (!job.computed && !job.common->computed &&
        std::ranges::any_of(running, [&](const Job &other) { return job.gainsFrom(other); }))
      continue;
    job.attempt([&] {
      if (!job.computed)
        start(job);
      const size_t toFork = job.fork ? job.fork - job.computed->sequence.size() : SIZE_MAX;
      if (!job.isOver())
        rows += gather(job, std::min(most - rows, toFork), running.size());
    });
  }
  if (batch.empty())
    return;

  try {
    forward();
  } catch (...) {
    // Each feed was checked, so this is no one's fault: memory ran out, or the plan's file failed.
    for (Job *job : batch)
      job->error = std::current_exception();
    return;
  }
  uint64_t generated = 0;
  for (size_t index = 0; index < batch.size(); ++index) {
    Job &job = *batch[index];
    const size_t before = job.generator->generatedTokens();
    job.attempt([&] { take(job, feeds[index].logits); });
    generated += job.generator->generatedTokens() - before;
  }
  const std::lock_guard lock(mutex);
  ++counters.steps;
  counters.generatedTokens += generated;
  counters.cacheBytes = cache.bytes();
}

void Scheduler::State::start(Job &job) {
  if (job.common->computed) {
    job.computed = job.common->computed;
  } else {
    auto [computed, fork] = cache.find(*job.generator);
    job.fork = fork >= computed.sequence.size() + kWorthSharing ? fork : 0;
    job.computed = std::move(computed);
  }
  job.generator->start(*job.computed);
  const std::lock_guard lock(mutex);
  counters.promptTokens += job.common->prompt.tokens.size();
  counters.cachedTokens += job.computed->sequence.size();
}

size_t Scheduler::State::gather(Job &job, size_t promptRows, size_t replies) {
  const auto [feed, rows] = job.generator->next(promptRows, replies);
  batch.push_back(&job);
  feeds.push_back(feed);
  logitRows.push_back(rows);
  return feed.tokens.size();
}

void Scheduler::State::forward() {
  const size_t width = model.plan().info().vocabularySize;
  size_t size = 0;
  for (const size_t rows : logitRows)
    size += rows * width;
  if (size > logitsSize) {
    // Memory that is never written costs nothing, but each move of the buffer faults it in anew.
    logits = std::make_unique_for_overwrite<float[]>(2 * size);
    logitsSize = 2 * size;
  }
  float *next = logits.get();
  for (size_t index = 0; index < feeds.size(); ++index) {
    feeds[index].logits = {next, logitRows[index] * width};
    next += feeds[index].logits.size();
  }
  model.plan().forward(feeds);
}

void Scheduler::State::take(Job &job, std::span<float> rows) {
  if (job.fork && job.computed->sequence.size() >= job.fork) {
    job.computed->sequence.keepReturnPoint();
    job.fork = 0;
  }
  job.generator->take(rows);
  if (rows.empty() || job.proven)
    return;
  job.proven = true;
  cache.keep(*job.computed);
  if (job.common.use_count() > 1 && !job.common->computed)
    job.common->computed = job.computed;
}

void Scheduler::Handle::cancel() const {
  if (submission_)
    submission_->cancel();
}

Scheduler::Scheduler(Model model, const Limits &limits)
    : state_(std::make_unique<State>(std::move(model), limits)) {
  if (limits.slots == 0)
    fail("a scheduler needs at least one slot");
  if (state_->model.plan().info().encoder)
    fail("an encoder generates no text, so it needs no scheduler");
  state_->thread = std::thread([state = state_.get()] { state->run(); });
}

Scheduler::~Scheduler() {
  {
    const std::lock_guard lock(state_->mutex);
    state_->draining = true;
    state_->stopping = true;
  }
  state_->submitted.notify_one();
  state_->thread.join();
  drain();
}

Scheduler::Handle Scheduler::submit(Request request) {
  State &state = *state_;
  const size_t count = request.choices.size();
  const size_t capacity =
      state.limits.slots + std::min(state.limits.queue, SIZE_MAX - state.limits.slots);
  if (count == 0 || count > capacity)
    fail("a request must have from 1 to {} choices, not {}", capacity, count);

  Handle handle;
  handle.submission_ = std::make_shared<Submission>(count);
  Submission &submission = *handle.submission_;
  std::list<Job> jobs;
  for (const auto common = std::make_shared<Common>(std::move(request.prompt));
       const Choice &choice : request.choices) {
    const size_t index = jobs.size();
    Job &job = jobs.emplace_back(handle.submission_, index, common, submission.textFor(index),
                                 submission.optionsFor(index, choice.options));
    job.generator = Generator::create(state.model, common->prompt, job.onText, job.options);
  }

  const std::lock_guard lock(state.mutex);
  if (state.draining)
    throw Draining("no more requests are taken, as the work is being wound down");
  if (const size_t present = state.counters.running + state.queue.size();
      count > capacity - present)
    throw QueueFull(fmt::format("the queue is full: {} replies run or wait, of at most {}. Try "
                                "again shortly.",
                                present, capacity));
  std::erase_if(state.deliveries, [](const std::shared_future<void> &delivery) {
    return delivery.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  });
  state.deliveries.reserve(state.deliveries.size() + 1); // Nothing may fail once the thread runs.
  state.deliveries.push_back(std::async(std::launch::async, &Submission::deliver,
                                        handle.submission_, std::move(request.choices)));
  state.queue.splice(state.queue.end(), jobs);
  state.submitted.notify_one();
  return handle;
}

void Scheduler::drain() {
  std::unique_lock lock(state_->mutex);
  state_->draining = true;
  const std::vector<std::shared_future<void>> deliveries = state_->deliveries;
  lock.unlock();
  for (const std::shared_future<void> &delivery : deliveries)
    delivery.wait();
}

Scheduler::Counters Scheduler::counters() const {
  const std::lock_guard lock(state_->mutex);
  Counters counters = state_->counters;
  counters.queued = state_->queue.size();
  return counters;
}

} // namespace rlx
