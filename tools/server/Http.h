#pragma once

#include "rlx/Error.h"

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace rlxc::server {

/// Why a request gets no answer, with the fields of OpenAI's errors.
struct Refusal : rlx::Error {
  Refusal(int status, const std::string &message, std::string param = {}, std::string code = {})
      : Error(message), status(status), param(std::move(param)), code(std::move(code)) {}

  int status;
  std::string param;
  std::string code;
};

/// Thrown by an exchange whose client has closed the connection, or has long stopped reading.
struct ClientLeft {};

/// One request and its response. Each call blocks only the thread of its own connection.
class Exchange {
public:
  virtual ~Exchange() = default;

  virtual std::string_view method() const = 0;
  /// Decoded, and without the query.
  virtual std::string path() const = 0;
  virtual std::optional<std::string_view> header(std::string_view name) const = 0;
  /// Reads the body, which can be done once. Its size counts against the limit for all bodies until
  /// the exchange ends.
  virtual std::string readBody() = 0;

  /// Of the response, before it starts.
  virtual void setHeader(std::string_view name, std::string_view value) = 0;
  virtual void respond(int status, std::string_view contentType, std::string body) = 0;
  /// Adds to a response of server-sent events. The first call starts it.
  virtual void stream(std::string_view events) = 0;
  virtual bool isStreaming() const = 0;

  /// Returns once a waker has been called since the last wait.
  virtual void wait() = 0;
  /// Any thread may call it, even after the exchange. It never blocks.
  virtual std::function<void()> waker() = 0;
  /// Throws ClientLeft if that is so.
  virtual void checkClient() = 0;
};

/// Answers requests, on the threads of their connections.
class Handler {
public:
  virtual ~Handler() = default;

  /// What it throws goes to refuse().
  virtual void handle(Exchange &exchange) = 0;
  virtual void refuse(Exchange &exchange, const Refusal &refusal) = 0;
  /// After each response. The status is 499 if the client left before its end.
  virtual void finished(const Exchange &exchange, int status, double seconds) = 0;
};

struct HttpOptions {
  std::string host = "127.0.0.1";
  /// 0 takes any free port.
  int port = 8080;
  uint64_t maxBodyBytes = 32'000'000;
  int maxConnections = 256;
  /// The seconds that a client may take for a header, or may stay silent or not read.
  int timeout = 60;
};

/// Binds the address, so that a port in use fails before a model is loaded.
class HttpServer {
public:
  explicit HttpServer(HttpOptions options);
  ~HttpServer();

  /// As in http://127.0.0.1:8080.
  std::string url() const;
  bool isLoopback() const;

  /// Serves until SIGTERM or SIGINT, then stops listening and finishes the requests in progress.
  /// A second signal ends the process at once.
  void run(Handler &handler, const std::function<void()> &onReady);

private:
  struct State;
  std::unique_ptr<State> state_;
};

} // namespace rlxc::server
