#pragma once

#include "runtime/generation/Scheduler.h"

#include <atomic>
#include <condition_variable>
#include <mutex>

namespace rlx {

/// Stands between the scheduler's thread and a request's callbacks. What a reply streams waits
/// here, so it is bounded by the reply, until the request's own thread delivers it.
struct Submission {
public:
  explicit Submission(size_t choices) : cancelled_(choices) {}

  void cancel();
  bool isCancelled(size_t choice) const { return cancelled_[choice]; }

  /// A choice's callback and options, made to post what they get. They must not outlive this.
  TextCallback textFor(size_t choice);
  GenerateOptions optionsFor(size_t choice, GenerateOptions options);
  /// One of these ends each choice.
  void postDone(size_t choice, Generation result);
  void postError(size_t choice, std::exception_ptr error);

  /// Calls the callbacks, until every choice has ended.
  void deliver(std::vector<Scheduler::Choice> choices);

private:
  struct Event {
    size_t choice;
    bool last;
    /// False cancels the choice.
    std::function<bool(Scheduler::Choice &)> call;
  };

  void post(Event event);
  /// Replaces a callback that is set with one that posts a copy of its argument.
  template <class Value>
  void relay(size_t choice, GenerateOptions &options,
             std::function<void(const Value &)> GenerateOptions::*callback);

  std::vector<std::atomic<bool>> cancelled_;
  std::mutex mutex_;
  std::condition_variable posted_;
  std::vector<Event> events_;
};

} // namespace rlx
