// Runs a job, and spells its replies as OpenAI does.

#include "runtime/text/Utf8.h"
#include "tools/server/Job.h"

#include <fmt/core.h>

#include <mutex>
#include <random>

namespace rlxc::server {
namespace {

/// Something that happened to one choice.
struct Event {
  size_t choice = 0;
  /// What a chat's stream calls the delta.
  Json delta;
  std::optional<rlx::TokenLogprobs> logprobs;
  std::optional<rlx::Generation> result;
  std::exception_ptr error;
};

/// Takes events from the scheduler to the connection's thread, which may be gone by then.
class Mailbox {
public:
  explicit Mailbox(std::function<void()> wake) : wake_(std::move(wake)) {}

  void post(Event event) {
    {
      const std::scoped_lock lock(mutex_);
      events_.push_back(std::move(event));
    }
    wake_();
  }
  std::vector<Event> take() {
    const std::scoped_lock lock(mutex_);
    return std::exchange(events_, {});
  }

private:
  std::function<void()> wake_;
  std::mutex mutex_;
  std::vector<Event> events_;
};

std::string randomId() {
  std::random_device device;
  return fmt::format("{:08x}{:08x}{:08x}", device(), device(), device());
}

/// The first piece of a call has its name, and gets an id.
Json spellCall(std::string_view name, std::string_view arguments) {
  if (name.empty())
    return {{"function", {{"arguments", arguments}}}};
  return {{"id", "call_" + randomId()},
          {"type", "function"},
          {"function", {{"name", name}, {"arguments", arguments}}}};
}

const char *spellReason(rlx::FinishReason reason) {
  if (reason == rlx::FinishReason::ToolCalls)
    return "tool_calls";
  return reason == rlx::FinishReason::Length ? "length" : "stop";
}

/// JSON has no infinity.
float finite(float logprob) { return std::max(logprob, -9999.0F); }

Json spellLogprob(const rlx::Logprob &token) {
  return {{"token", token.bytes},
          {"logprob", finite(token.logprob)},
          {"bytes", std::vector<uint8_t>(token.bytes.begin(), token.bytes.end())}};
}

Json spellChatLogprobs(std::span<const rlx::TokenLogprobs> places) {
  Json content = Json::array();
  for (const rlx::TokenLogprobs &place : places) {
    content.push_back(spellLogprob(place.chosen));
    Json &top = content.back()["top_logprobs"] = Json::array();
    for (const rlx::Logprob &token : place.top)
      top.push_back(spellLogprob(token));
  }
  return {{"content", std::move(content)}, {"refusal", nullptr}};
}

/// Tokens are keys here, so those that are part of a character must stay distinct.
std::string spellToken(const std::string &bytes) {
  if (rlx::findInvalidUtf8(bytes) == std::string::npos)
    return bytes;
  std::string spelled = "bytes:";
  for (const uint8_t byte : bytes)
    spelled += fmt::format("\\x{:02x}", byte);
  return spelled;
}

/// `offset` counts the characters of the tokens so far.
Json spellTextLogprobs(std::span<const rlx::TokenLogprobs> places, size_t &offset) {
  Json lists;
  for (const char *key : {"tokens", "token_logprobs", "top_logprobs", "text_offset"})
    lists[key] = Json::array();
  for (const auto &[chosen, likeliest] : places) {
    Json top = Json::object();
    for (const rlx::Logprob &token : likeliest)
      top.emplace(spellToken(token.bytes), finite(token.logprob));
    top.emplace(spellToken(chosen.bytes), finite(chosen.logprob));
    lists["tokens"].push_back(spellToken(chosen.bytes));
    lists["token_logprobs"].push_back(finite(chosen.logprob));
    lists["top_logprobs"].push_back(std::move(top));
    lists["text_offset"].push_back(offset);
    offset += std::ranges::count_if(chosen.bytes, [](char byte) { return (byte & 0xC0) != 0x80; });
  }
  return lists;
}

class Completion {
public:
  Completion(Service &service, Exchange &exchange, Job job)
      : service_(service), exchange_(exchange), job_(std::move(job)),
        choices_(job_.prompts.size() * job_.choices) {}
  /// However the exchange ends, no work goes on for it.
  ~Completion() {
    for (const rlx::Scheduler::Handle &handle : handles_)
      handle.cancel();
  }

  void run() {
    blamingRequest([&] { submit(); });
    if (job_.streams) {
      std::string events;
      for (size_t index = 0; index < choices_.size(); ++index)
        if (job_.isChat || !job_.echoes.empty())
          events += chunk(index, {{"role", "assistant"}, {"content", echo(index)}});
      exchange_.stream(events);
    }
    for (size_t finished = 0; finished < choices_.size();) {
      exchange_.wait();
      std::string events;
      for (Event &event : mailbox_->take()) {
        finished += event.result.has_value();
        events += take(event);
      }
      if (!events.empty())
        exchange_.stream(events);
    }

    Json choices = Json::array();
    if (job_.streams) {
      if (job_.streamsUsage)
        exchange_.stream(asEvent(withUsage(envelope(choices))));
      exchange_.stream("data: [DONE]\n\n");
      return;
    }
    for (size_t index = 0; index < choices_.size(); ++index)
      choices.push_back(whole(index));
    exchange_.respond(200, "application/json", toText(withUsage(envelope(std::move(choices)))));
  }

private:
  struct Choice {
    rlx::Generation result;
    /// Those that no chunk has had yet.
    std::vector<rlx::TokenLogprobs> logprobs;
    size_t textOffset = 0;
  };

  void submit() {
    size_t index = 0;
    for (rlx::Prompt &prompt : job_.prompts) {
      rlx::Scheduler::Request request{std::move(prompt)};
      while (request.choices.size() < job_.choices)
        request.choices.push_back(choiceFor(index++));
      handles_.push_back(service_.scheduler->submit(std::move(request)));
    }
  }

  rlx::Scheduler::Choice choiceFor(size_t index) const {
    auto post = [mailbox = mailbox_, index](Event event) {
      event.choice = index;
      mailbox->post(std::move(event));
    };
    rlx::Scheduler::Choice choice{job_.options};
    if (std::optional<uint64_t> &seed = choice.options.sampling->seed)
      *seed += index % job_.choices;
    choice.onDone = [post](rlx::Generation result) { post({.result = std::move(result)}); };
    choice.onError = [post](std::exception_ptr error) { post({.error = std::move(error)}); };
    if (!job_.streams)
      return choice;

    auto postAs = [&post](const char *key) {
      return [post, key](std::string_view piece) {
        if (!piece.empty())
          post({.delta = {{key, piece}}});
      };
    };
    choice.onText = postAs("content");
    choice.options.onThinking = postAs("reasoning_content");
    choice.options.onLogprobs = [post](const rlx::TokenLogprobs &place) {
      post({.logprobs = place});
    };
    choice.options.onToolCall = [post](const rlx::ToolCallPiece &piece) {
      Json call = spellCall(piece.name, piece.arguments);
      call["index"] = piece.index;
      post({.delta = {{"tool_calls", Json::array({std::move(call)})}}});
    };
    return choice;
  }

  /// Returns what to stream for it.
  std::string take(Event &event) {
    if (event.error)
      std::rethrow_exception(event.error);
    Choice &choice = choices_[event.choice];
    if (event.logprobs) {
      choice.logprobs.push_back(std::move(*event.logprobs));
      return {};
    }
    if (!event.result)
      return chunk(event.choice, event.delta);
    choice.result = std::move(*event.result);
    if (!job_.streams)
      return {};
    return chunk(event.choice, Json::object(), spellReason(choice.result.finishReason));
  }

  std::string echo(size_t index) const {
    return job_.echoes.empty() ? "" : job_.echoes[index / job_.choices];
  }

  Json spellChoice(size_t index, const char *key, Json message,
                   std::span<const rlx::TokenLogprobs> places, const Json &reason) {
    Json choice = {{"index", index}, {"logprobs", nullptr}, {"finish_reason", reason}};
    if (job_.isChat)
      choice[key] = std::move(message);
    else
      choice["text"] = message.value("content", "");
    if (!places.empty())
      choice["logprobs"] = job_.isChat ? spellChatLogprobs(places)
                                       : spellTextLogprobs(places, choices_[index].textOffset);
    return choice;
  }

  std::string chunk(size_t index, const Json &delta, const Json &reason = nullptr) {
    const std::vector<rlx::TokenLogprobs> places = std::exchange(choices_[index].logprobs, {});
    return asEvent(envelope(Json::array({spellChoice(index, "delta", delta, places, reason)})));
  }

  Json whole(size_t index) {
    const rlx::Generation &result = choices_[index].result;
    Json message = {
        {"role", "assistant"}, {"content", echo(index) + result.text}, {"refusal", nullptr}};
    if (!result.thinking.empty())
      message["reasoning_content"] = result.thinking;
    for (const rlx::ToolCall &call : result.toolCalls)
      message["tool_calls"].push_back(spellCall(call.name, call.arguments));
    if (result.text.empty() && !result.toolCalls.empty())
      message["content"] = nullptr;
    return spellChoice(index, "message", std::move(message), result.logprobs,
                       spellReason(result.finishReason));
  }

  Json envelope(Json choices) const {
    const char *chatType = job_.streams ? "chat.completion.chunk" : "chat.completion";
    return {{"id", id_},
            {"object", job_.isChat ? chatType : "text_completion"},
            {"created", created_},
            {"model", service_.options.name},
            {"choices", std::move(choices)}};
  }

  Json withUsage(Json response) const {
    size_t prompt = 0;
    size_t cached = 0;
    size_t generated = 0;
    size_t decoded = 0;
    double seconds = 0;
    for (size_t index = 0; index < choices_.size(); ++index) {
      const rlx::Generation &result = choices_[index].result;
      if (index % job_.choices == 0) {
        prompt += result.promptTokens;
        cached += result.cachedTokens;
      }
      generated += result.tokens.size();
      // The prompt's logits give the first token, except in a diffusion model.
      decoded += result.tokens.size() - (!result.tokens.empty() && !job_.options.diffusion);
      seconds += result.decodeSeconds;
    }
    response["usage"] = {{"prompt_tokens", prompt},
                         {"completion_tokens", generated},
                         {"total_tokens", prompt + generated},
                         {"prompt_tokens_details", {{"cached_tokens", cached}}}};
    response["timings"] = {{"tokens_per_second", seconds > 0 ? decoded / seconds : 0}};
    return response;
  }

  static std::string asEvent(const Json &data) { return "data: " + toText(data) + "\n\n"; }

  Service &service_;
  Exchange &exchange_;
  Job job_;
  std::vector<Choice> choices_;
  std::string id_ = (job_.isChat ? "chatcmpl-" : "cmpl-") + randomId();
  std::time_t created_ = std::time(nullptr);
  std::shared_ptr<Mailbox> mailbox_ = std::make_shared<Mailbox>(exchange_.waker());
  std::vector<rlx::Scheduler::Handle> handles_;
};

void answer(Service &service, Exchange &exchange, bool isChat) {
  if (!service.scheduler)
    throw Refusal(400, fmt::format("{} is an encoder. Use /v1/embeddings.", service.options.name));
  Job job = blamingRequest([&] {
    Field request = service.readRequest(exchange);
    return isChat ? readChat(service, exchange, request) : readCompletion(service, request);
  });
  exchange.checkClient();
  Completion(service, exchange, std::move(job)).run();
}

} // namespace

void answerChat(Service &service, Exchange &exchange) { answer(service, exchange, true); }

void answerCompletion(Service &service, Exchange &exchange) { answer(service, exchange, false); }

} // namespace rlxc::server
