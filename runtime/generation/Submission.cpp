#include "runtime/generation/Submission.h"

namespace rlx {
namespace {

using Choice = Scheduler::Choice;

/// A callback's argument, with a copy of all that it points to.
template <class Value> struct Kept {
  explicit Kept(Value given) : value(std::move(given)) {}
  const Value &get() const { return value; }

  Value value;
};

template <> struct Kept<ToolCallPiece> {
  explicit Kept(const ToolCallPiece &given)
      : index(given.index), name(given.name), arguments(given.arguments) {}
  ToolCallPiece get() const { return {index, name, arguments}; }

  size_t index;
  std::string name;
  std::string arguments;
};

template <> struct Kept<BlockState> {
  explicit Kept(const BlockState &given)
      : value(given), tokens(given.tokens.begin(), given.tokens.end()) {}
  BlockState get() const {
    BlockState block = value;
    block.tokens = tokens;
    return block;
  }

  BlockState value;
  std::vector<Token> tokens;
};

} // namespace

void Submission::cancel() {
  for (std::atomic<bool> &cancelled : cancelled_)
    cancelled = true;
}

void Submission::post(Event event) {
  {
    const std::lock_guard lock(mutex_);
    events_.push_back(std::move(event));
  }
  posted_.notify_one();
}

TextCallback Submission::textFor(size_t choice) {
  return [this, choice](std::string_view piece) {
    if (!piece.empty())
      post({choice, false, [text = std::string(piece)](Choice &to) { return to.onText(text); }});
    return !isCancelled(choice);
  };
}

template <class Value>
void Submission::relay(size_t choice, GenerateOptions &options,
                       std::function<void(const Value &)> GenerateOptions::*callback) {
  if (options.*callback)
    options.*callback = [this, choice, callback](const Value &value) {
      post({choice, false, [callback, kept = Kept<Value>(value)](Choice &to) {
              (to.options.*callback)(kept.get());
              return true;
            }});
    };
}

GenerateOptions Submission::optionsFor(size_t choice, GenerateOptions options) {
  options.onThinking = [this, choice](std::string_view piece) {
    post({choice, false,
          [text = std::string(piece)](Choice &to) { return to.options.onThinking(text); }});
  };
  relay(choice, options, &GenerateOptions::onToolCall);
  relay(choice, options, &GenerateOptions::onLogprobs);
  relay(choice, options, &GenerateOptions::onBlock);
  return options;
}

void Submission::postDone(size_t choice, Generation result) {
  post({choice, true, [result = std::move(result)](Choice &to) mutable {
          if (to.onDone)
            to.onDone(std::move(result));
          return true;
        }});
}

void Submission::postError(size_t choice, std::exception_ptr error) {
  post({choice, true, [error = std::move(error)](Choice &to) {
          if (to.onError)
            to.onError(error);
          return true;
        }});
}

void Submission::deliver(std::vector<Choice> choices) {
  /// By choice, whether a callback has had enough, and what it threw.
  std::vector<bool> closed(choices.size());
  std::vector<std::exception_ptr> thrown(choices.size());
  std::vector<Event> events;
  for (size_t open = choices.size(); open > 0; events.clear()) {
    {
      std::unique_lock lock(mutex_);
      posted_.wait(lock, [&] { return !events_.empty(); });
      events.swap(events_);
    }
    for (auto &[index, last, call] : events) {
      open -= last;
      try {
        if (last && thrown[index] && choices[index].onError)
          choices[index].onError(thrown[index]);
        else if (last ? !thrown[index] : !closed[index])
          closed[index] = !call(choices[index]);
      } catch (...) {
        thrown[index] = std::current_exception();
        closed[index] = true;
      }
      if (closed[index])
        cancelled_[index] = true;
    }
  }
}

} // namespace rlx
