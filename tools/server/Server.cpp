#include "tools/server/Server.h"

#include "tools/server/Page_generated.h"
#include "tools/server/Service.h"

#include <fmt/core.h>

#include <map>
#include <mutex>

namespace rlxc::server {
namespace {

constexpr std::string_view kPolicy =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src data:; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'";

/// It stands for every path that starts with it.
constexpr std::string_view kModelPath = "/v1/models/";

const char *errorType(int status) {
  if (status == 429)
    return "rate_limit_error";
  return status >= 500 ? "server_error" : "invalid_request_error";
}

class Server final : public Handler {
public:
  Server(rlx::Model model, ServerOptions options) : service_(std::move(model), std::move(options)) {
    auto file = [](std::string_view type, std::string_view text) {
      return Route{.answer = [=](Exchange &to) { to.respond(200, type, std::string(text)); },
                   .needsKey = false};
    };
    auto post = [this](void (*answer)(Service &, Exchange &)) {
      return Route{[this, answer](Exchange &exchange) { answer(service_, exchange); }, "POST"};
    };
    routes_ = {
        {"/", file("text/html; charset=utf-8", kPageHtml)},
        {"/chat.css", file("text/css; charset=utf-8", kPageStyle)},
        {"/chat.js", file("text/javascript; charset=utf-8", kPageScript)},
        {"/health", file("application/json", R"({"status":"ok"})")},
        {"/metrics", {[this](Exchange &exchange) { answerMetrics(exchange); }}},
        {"/v1/models", {[this](Exchange &exchange) { answerModels(exchange); }}},
        {kModelPath, {[this](Exchange &exchange) { answerModel(exchange); }}},
        {"/v1/chat/completions", post(answerChat)},
        {"/v1/completions", post(answerCompletion)},
        {"/v1/embeddings", post(answerEmbeddings)},
    };
  }

  void handle(Exchange &exchange) override {
    exchange.setHeader("Content-Security-Policy", kPolicy);
    exchange.setHeader("X-Content-Type-Options", "nosniff");
    exchange.setHeader("Cache-Control", "no-store");
    const Guard &guard = service_.options.guard;
    guard.checkSite(exchange);
    const auto found = routes_.find(routeOf(exchange));
    if (found == routes_.end())
      throw Refusal(404, fmt::format("there is nothing at {:.200}. The API has "
                                     "/v1/chat/completions, /v1/completions, /v1/embeddings and "
                                     "/v1/models.",
                                     toText(exchange.path())));
    const Route &route = found->second;
    const std::string_view method = exchange.method() == "HEAD" ? "GET" : exchange.method();
    if (method != route.method) {
      exchange.setHeader("Allow", route.method);
      if (method == "OPTIONS") // A browser asks this before it sends another site's request.
        return exchange.respond(200, "text/plain", "");
      throw Refusal(405, fmt::format("{} takes only {}", found->first, route.method));
    }
    if (route.needsKey)
      guard.checkKey(exchange);
    route.answer(exchange);
  }

  void refuse(Exchange &exchange, const Refusal &refusal) override {
    auto orNull = [](const std::string &text) { return text.empty() ? Json() : Json(text); };
    const std::string body = toText({{"error",
                                      {{"message", refusal.what()},
                                       {"type", errorType(refusal.status)},
                                       {"param", orNull(refusal.param)},
                                       {"code", orNull(refusal.code)}}}});
    if (exchange.isStreaming())
      return exchange.stream("data: " + body + "\n\n");
    if (refusal.status == 429)
      exchange.setHeader("Retry-After", "1");
    exchange.respond(refusal.status, "application/json", body);
  }

  /// Nothing that a client wrote is counted or logged, not even its path.
  void finished(const Exchange &exchange, int status, double seconds) override {
    const std::string_view route = routeOf(exchange);
    const std::scoped_lock lock(mutex_);
    ++responses_[{route, status}];
    seconds_[route] += seconds;
    if (service_.options.log)
      service_.options.log(fmt::format("{} {} {:.3f} s", status, route, seconds));
  }

private:
  struct Route {
    std::function<void(Exchange &)> answer;
    std::string_view method = "GET";
    bool needsKey = true;
  };

  std::string_view routeOf(const Exchange &exchange) const {
    const std::string path = exchange.path();
    const auto found = routes_.find(path.starts_with(kModelPath) ? kModelPath : path);
    return found == routes_.end() ? "other" : found->first;
  }

  Json describeModel() const {
    const rlx::Model &model = service_.model;
    const bool generates = service_.scheduler.has_value();
    const std::pair<const char *, bool> abilities[] = {
        {"embeddings", !generates},
        {"completions", generates},
        {"chat", generates && model.codec().hasChatTemplate()},
        {"thinking", generates && model.codec().hasThinkingSwitch()},
        {"image", model.plan().tower("vision").has_value()},
        {"audio", model.plan().tower("audio").has_value()}};
    Json description = {{"id", service_.options.name},
                        {"object", "model"},
                        {"created", started_},
                        {"owned_by", "rlx"},
                        {"context_length", model.plan().info().context}};
    for (const auto &[name, has] : abilities)
      if (has)
        description["capabilities"].push_back(name);
    return description;
  }

  void answerModels(Exchange &exchange) const {
    exchange.respond(200, "application/json",
                     toText({{"object", "list"}, {"data", Json::array({describeModel()})}}));
  }

  void answerModel(Exchange &exchange) const {
    if (exchange.path().substr(kModelPath.size()) != service_.options.name)
      throw service_.noSuchModel();
    exchange.respond(200, "application/json", toText(describeModel()));
  }

  void answerMetrics(Exchange &exchange) {
    std::string text;
    auto declare = [&](std::string_view name, std::string_view help) {
      text += fmt::format("# HELP rlx_{0} {1}\n# TYPE rlx_{0} {2}\n", name, help,
                          name.ends_with("_total") ? "counter" : "gauge");
    };
    auto add = [&](std::string_view name, uint64_t value, std::string_view help) {
      declare(name, help);
      text += fmt::format("rlx_{} {}\n", name, value);
    };
    if (service_.scheduler) {
      const rlx::Scheduler::Counters now = service_.scheduler->counters();
      add("replies_running", now.running, "Replies that have a slot.");
      add("replies_queued", now.queued, "Replies that wait for a slot.");
      add("cache_bytes", now.cacheBytes, "Keys and values kept for later prompts.");
      add("prompt_tokens_total", now.promptTokens, "Tokens of prompts, cached or not.");
      add("cached_tokens_total", now.cachedTokens, "Tokens of prompts that were in the cache.");
      add("generated_tokens_total", now.generatedTokens, "Tokens of replies.");
      add("steps_total", now.steps, "Batches that went through the model.");
    }
    {
      const std::scoped_lock lock(mutex_);
      declare("responses_total", "Responses. The status 499 means that the client left.");
      for (const auto &[key, count] : responses_)
        text += fmt::format("rlx_responses_total{{path=\"{}\",status=\"{}\"}} {}\n", key.first,
                            key.second, count);
      declare("response_seconds_total", "Time from the start of requests to their ends.");
      for (const auto &[route, seconds] : seconds_)
        text += fmt::format("rlx_response_seconds_total{{path=\"{}\"}} {}\n", route, seconds);
    }
    exchange.respond(200, "text/plain; version=0.0.4; charset=utf-8", text);
  }

  Service service_;
  std::map<std::string_view, Route> routes_;
  std::time_t started_ = std::time(nullptr);
  std::mutex mutex_;
  std::map<std::pair<std::string_view, int>, uint64_t> responses_;
  std::map<std::string_view, double> seconds_;
};

} // namespace

std::unique_ptr<Handler> makeHandler(rlx::Model model, ServerOptions options) {
  return std::make_unique<Server>(std::move(model), std::move(options));
}

} // namespace rlxc::server
