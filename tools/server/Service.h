#pragma once

#include "tools/server/Field.h"
#include "tools/server/Server.h"

#include <atomic>
#include <semaphore>

namespace rlxc::server {

/// Lets only a few requests decode media at once, as a decoded picture can take hundreds of
/// megabytes.
class MediaGate {
public:
  explicit MediaGate(size_t maxWaiting) : maxWaiting_(maxWaiting) {}

  /// Runs `work` in its turn, unless the client leaves first or too many wait.
  void pass(Exchange &exchange, const std::function<void()> &work);

private:
  size_t maxWaiting_;
  std::atomic<size_t> waiting_ = 0;
  std::counting_semaphore<> turns_{2};
};

/// What the endpoints share.
struct Service {
  Service(rlx::Model model, ServerOptions options);

  /// The body, once its model has been checked.
  Field readRequest(Exchange &exchange) const;
  Refusal noSuchModel() const;
  /// How many choices may run or wait.
  size_t capacity() const { return options.limits.slots + options.limits.queue; }

  const rlx::Model model;
  const ServerOptions options;
  MediaGate media;
  /// An encoder has none.
  std::optional<rlx::Scheduler> scheduler;
};

/// Calls `work`, whose errors are the request's fault.
template <class Work> auto blamingRequest(Work work) {
  try {
    return work();
  } catch (const Refusal &) {
    throw;
  } catch (const rlx::Scheduler::QueueFull &error) {
    throw Refusal(429, error.what());
  } catch (const rlx::Error &error) {
    throw Refusal(400, error.what());
  }
}

/// The file in a data URL. Any other URL is refused.
std::string readDataUrl(const Field &url);
std::string readBase64(const Field &field, std::string_view text);

void answerChat(Service &service, Exchange &exchange);
void answerCompletion(Service &service, Exchange &exchange);
void answerEmbeddings(Service &service, Exchange &exchange);

} // namespace rlxc::server
