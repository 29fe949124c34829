#pragma once

#include "rlx/Session.h"

#include <exception>

namespace rlx {

/// Generates replies to many prompts at once, on a thread of its own. Each step takes a token of
/// every running reply and a chunk of the prompts that wait. A reply has the tokens that a Session
/// would give it. Any thread may call any method.
class Scheduler {
public:
  struct Limits {
    /// How many choices may run at once, and how many more may wait.
    size_t slots = 8;
    size_t queue = 64;
    /// For the keys and values that are kept for later prompts.
    uint64_t cacheBytes = uint64_t{1} << 30;
  };

  /// One reply to a request's prompt. All callbacks of a request, those in `options` too, are
  /// called in order on a thread that is that request's own, so one that blocks holds up no step
  /// and no other request. They may start before submit() returns. One that throws fails its
  /// choice.
  struct Choice {
    /// Choices with the same seed give the same reply.
    GenerateOptions options;
    /// Gets no empty pieces. False cancels this choice.
    TextCallback onText;
    /// Exactly one of these two is called, last. A cancelled choice gets `onDone`.
    std::function<void(Generation)> onDone;
    std::function<void(std::exception_ptr)> onError;
  };

  struct Request {
    Prompt prompt;
    /// Each takes a slot. The prompt is computed once, but for its last token.
    std::vector<Choice> choices;
  };

  /// Dropping a handle does not cancel. It may outlive the scheduler.
  class Handle {
  public:
    /// Ends all choices of the request, wherever they are, before the next step.
    void cancel() const;

  private:
    friend class Scheduler;
    std::shared_ptr<struct Submission> submission_;
  };

  /// What submit() throws for a request that it might take at another time.
  struct QueueFull : Error {
    using Error::Error;
  };
  struct Draining : Error {
    using Error::Error;
  };

  struct Counters {
    /// Choices, at present.
    uint64_t running = 0;
    uint64_t queued = 0;
    uint64_t cacheBytes = 0;
    /// Totals over all choices that have started. The prompts' tokens include the cached ones.
    uint64_t promptTokens = 0;
    uint64_t cachedTokens = 0;
    uint64_t generatedTokens = 0;
    uint64_t steps = 0;
  };

  Scheduler(Model model, const Limits &limits);
  /// Cancels what is left, and waits for its callbacks.
  ~Scheduler();
  Scheduler(const Scheduler &) = delete;
  Scheduler &operator=(const Scheduler &) = delete;

  /// Throws QueueFull, Draining, or a plain Error if the prompt or the options are at fault. No
  /// callback is called then.
  Handle submit(Request request);

  /// Refuses new requests, and returns once all others have had their last callback. A callback
  /// must not call it.
  void drain();

  Counters counters() const;

private:
  struct State;
  std::unique_ptr<State> state_;
};

} // namespace rlx
