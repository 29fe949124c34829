// HTTP/1.1 with a thread for each connection. Only this file includes Boost, which is slow to
// compile.

#include "tools/server/Http.h"

#include "runtime/support/Fail.h"
#include "runtime/support/File.h"

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>

#include <poll.h>
#include <sys/eventfd.h>

#include <atomic>
#include <charconv>
#include <csignal>
#include <future>
#include <list>

namespace asio = boost::asio;
namespace http = boost::beast::http;
using asio::ip::tcp;
using boost::system::error_code;
using Clock = std::chrono::steady_clock;

namespace rlxc::server {
namespace {

/// All bodies together may be as large as so many of the largest.
constexpr uint64_t kLargestBodies = 4;
constexpr uint32_t kMaxHeaderBytes = 32 << 10;
/// A body must come at this many bytes a second, on average.
constexpr uint64_t kSlowestUpload = 16 << 10;
/// Connections past the limit that get a 429. Any more wait to be accepted.
constexpr size_t kRefusedConnections = 32;

rlx::Descriptor makeEvent() {
  rlx::Descriptor event(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!event)
    rlx::failWithErrno("cannot make an event");
  return event;
}

/// Readable from the first signal to stop on.
int stopEvent = -1;

/// Waits until `socket` has one of `events` or `other` can be read, and says if the first is so.
/// A negative descriptor is left out.
bool await(int socket, short events, int other, Clock::time_point deadline) {
  pollfd files[] = {{socket, events}, {other, POLLIN}};
  auto left = [&] {
    const auto time = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
    return std::clamp<int64_t>(time.count(), 0, INT_MAX);
  };
  while (poll(files, 2, left()) < 0 && errno == EINTR) {
  }
  return files[0].revents != 0;
}

bool stopping() { return await(stopEvent, POLLIN, -1, Clock::now()); }

/// A blocking stream for Beast, but with time limits, which Asio's own blocking calls lack.
struct Stream {
  tcp::socket socket;
  std::chrono::seconds timeout;
  Clock::time_point readDeadline;

  // NOLINTBEGIN(readability-identifier-naming): Asio prescribes these names.
  template <class Buffers> size_t read_some(const Buffers &buffers, error_code &error) {
    return whenReady(POLLIN, std::min(readDeadline, Clock::now() + timeout), error,
                     [&] { return socket.read_some(buffers, error); });
  }
  template <class Buffers> size_t write_some(const Buffers &buffers, error_code &error) {
    return whenReady(POLLOUT, Clock::now() + timeout, error,
                     [&] { return socket.write_some(buffers, error); });
  }
  // Beast wants the overloads that throw to be declared, but does not call them.
  template <class Buffers> size_t read_some(const Buffers &);
  template <class Buffers> size_t write_some(const Buffers &);
  // NOLINTEND(readability-identifier-naming)

  template <class Attempt>
  size_t whenReady(short events, Clock::time_point deadline, error_code &error, Attempt attempt) {
    do {
      if (const size_t count = attempt(); error != asio::error::would_block)
        return count;
    } while (await(socket.native_handle(), events, -1, deadline));
    error = asio::error::timed_out;
    return 0;
  }

  /// To close with unread data would reset the connection, and the client might lose the response.
  void linger() {
    error_code error;
    error = socket.shutdown(tcp::socket::shutdown_send, error);
    readDeadline = Clock::now() + std::chrono::seconds(2);
    for (char waste[1 << 16]; !error && Clock::now() < readDeadline;)
      read_some(asio::buffer(waste), error);
  }
};

/// What all connections share.
struct Shared {
  const HttpOptions &options;
  Handler &handler;
  std::atomic<uint64_t> bodyBytes = 0;
};

class SocketExchange final : public Exchange {
public:
  SocketExchange(Shared &shared, Stream &stream, boost::beast::flat_buffer &buffer)
      : shared_(shared), stream_(stream), buffer_(buffer) {
    parser_.header_limit(kMaxHeaderBytes);
    parser_.body_limit(UINT64_MAX); // readBody() has its own, once the request has been allowed.
  }
  ~SocketExchange() override { shared_.bodyBytes -= bodyBytes_; }

  /// Returns whether another request may follow.
  bool run(bool admitted) {
    const Clock::time_point start = Clock::now();
    int status = 499;
    try {
      answer(admitted);
      if (streaming_ && response_.chunked())
        send("0\r\n\r\n");
      status = response_.result_int();
    } catch (const ClientLeft &) {
      response_.keep_alive(false);
    }
    shared_.handler.finished(*this, status,
                             std::chrono::duration<double>(Clock::now() - start).count());
    if (status != 499 && !parser_.is_done())
      stream_.linger();
    return response_.keep_alive();
  }

  std::string_view method() const override { return parser_.get().method_string(); }

  std::string path() const override {
    std::string_view target = parser_.get().target();
    target = target.substr(0, target.find('?'));
    std::string path;
    for (const char *at = target.begin(); at != target.end();) {
      uint8_t byte = 0;
      const bool escaped = *at == '%' && target.end() - at > 2 &&
                           std::from_chars(at + 1, at + 3, byte, 16).ptr == at + 3;
      path += escaped ? static_cast<char>(byte) : *at;
      at += escaped ? 3 : 1;
    }
    return path;
  }

  std::optional<std::string_view> header(std::string_view name) const override {
    const auto found = parser_.get().find(name);
    if (found == parser_.get().end())
      return std::nullopt;
    return found->value();
  }

  std::string readBody() override {
    reserve(parser_.content_length().value_or(0));
    if (boost::beast::iequals(header("Expect").value_or(""), "100-continue"))
      send("HTTP/1.1 100 Continue\r\n\r\n");
    std::string &body = parser_.get().body();
    const Clock::time_point deadline = Clock::now() + stream_.timeout;
    while (!parser_.is_done()) {
      stream_.readDeadline = deadline + std::chrono::seconds(body.size() / kSlowestUpload);
      error_code error;
      http::read_some(stream_, buffer_, parser_, error);
      checkRead(error);
      reserve(body.size());
    }
    return std::move(body);
  }

  void setHeader(std::string_view name, std::string_view value) override {
    response_.set(name, value);
  }

  void respond(int status, std::string_view contentType, std::string body) override {
    response_.result(status);
    response_.content_length(body.size());
    if (method() != "HEAD")
      response_.body() = std::move(body);
    start(contentType, /*keepAlive=*/true);
  }

  void stream(std::string_view events) override {
    if (!std::exchange(streaming_, true)) {
      const bool chunked = parser_.get().version() >= 11;
      response_.chunked(chunked);
      start("text/event-stream; charset=utf-8", chunked);
    }
    if (!events.empty())
      send(response_.chunked() ? fmt::format("{:x}\r\n{}\r\n", events.size(), events) : events);
  }

  bool isStreaming() const override { return streaming_; }

  void wait() override {
    if (await(stream_.socket.native_handle(), POLLRDHUP, event()->get(), Clock::time_point::max()))
      throw ClientLeft();
    eventfd_t count = 0;
    eventfd_read(event()->get(), &count);
  }

  std::function<void()> waker() override {
    return [event = event()] { eventfd_write(event->get(), 1); };
  }

  void checkClient() override {
    if (await(stream_.socket.native_handle(), POLLRDHUP, -1, Clock::now()))
      throw ClientLeft();
  }

private:
  void answer(bool admitted) {
    try {
      stream_.readDeadline = Clock::now() + stream_.timeout;
      error_code error;
      http::read_header(stream_, buffer_, parser_, error);
      checkRead(error);
      parser_.get().keep_alive(admitted && parser_.get().keep_alive());
      if (!admitted)
        throw Refusal(429,
                      fmt::format("the server has its limit of {} connections open. Try again.",
                                  shared_.options.maxConnections));
      shared_.handler.handle(*this);
    } catch (const Refusal &refusal) {
      shared_.handler.refuse(*this, refusal);
    } catch (const std::exception &error) {
      shared_.handler.refuse(*this, Refusal(500, error.what()));
    }
  }

  void checkRead(const error_code &error) const {
    if (!error)
      return;
    if (error == asio::error::timed_out)
      throw Refusal(408, "the request came too slowly");
    if (error == http::error::header_limit)
      throw Refusal(431, fmt::format("the header is larger than {} bytes", kMaxHeaderBytes));
    if (error == http::error::end_of_stream || error == http::error::partial_message ||
        error.category() != error_code(http::error::bad_chunk).category())
      throw ClientLeft();
    throw Refusal(400, "the request is not valid HTTP/1.1: " + error.message());
  }

  /// Counts the body as at least so large.
  void reserve(uint64_t bytes) {
    const uint64_t limit = shared_.options.maxBodyBytes;
    if (bytes > limit)
      throw Refusal(413, fmt::format("the body is larger than the limit of {}. Send less, or start "
                                     "the server with a larger --max-body.",
                                     rlx::formatBytes(limit)));
    if (bytes <= bodyBytes_)
      return;
    const uint64_t more = bytes - std::exchange(bodyBytes_, bytes);
    if ((shared_.bodyBytes.fetch_add(more) + more) / kLargestBodies > limit) {
      shared_.bodyBytes -= std::exchange(bodyBytes_, 0);
      throw Refusal(429, "the server holds as many large requests as it may. Try again.");
    }
  }

  /// Sends the header, and the body unless it is a stream.
  void start(std::string_view contentType, bool keepAlive) {
    response_.set(http::field::content_type, contentType);
    response_.keep_alive(keepAlive && parser_.is_done() && parser_.get().keep_alive() &&
                         !stopping());
    if (response_.keep_alive()) // An HTTP/1.0 client must be told.
      response_.set(http::field::connection, "keep-alive");
    http::response_serializer<http::string_body> serializer(response_);
    error_code error;
    if (streaming_)
      http::write_header(stream_, serializer, error);
    else
      http::write(stream_, serializer, error);
    if (error)
      throw ClientLeft();
  }

  void send(std::string_view bytes) {
    for (error_code error; !bytes.empty();) {
      bytes.remove_prefix(stream_.write_some(asio::buffer(bytes), error));
      if (error)
        throw ClientLeft();
    }
  }

  const std::shared_ptr<rlx::Descriptor> &event() {
    if (!event_)
      event_ = std::make_shared<rlx::Descriptor>(makeEvent());
    return event_;
  }

  Shared &shared_;
  Stream &stream_;
  boost::beast::flat_buffer &buffer_;
  http::request_parser<http::string_body> parser_;
  http::response<http::string_body> response_;
  std::shared_ptr<rlx::Descriptor> event_;
  uint64_t bodyBytes_ = 0;
  bool streaming_ = false;
};

void serveConnection(Shared &shared, tcp::socket socket, bool admitted) {
  Stream stream{std::move(socket), std::chrono::seconds(admitted ? shared.options.timeout : 1)};
  stream.socket.non_blocking(true);
  stream.socket.set_option(tcp::no_delay(true));
  boost::beast::flat_buffer buffer(4 * kMaxHeaderBytes);
  buffer.reserve(kMaxHeaderBytes); // Beast reads only as much at a time as there is room for.
  auto requestComes = [&] {
    char first = 0;
    const int file = stream.socket.native_handle();
    return buffer.size() > 0 || (await(file, POLLIN, stopEvent, Clock::now() + stream.timeout) &&
                                 recv(file, &first, 1, MSG_PEEK) > 0);
  };
  while (requestComes() && SocketExchange(shared, stream, buffer).run(admitted)) {
  }
}

void stopOnSignals() {
  static const rlx::Descriptor event = makeEvent();
  stopEvent = event.get();
  for (const int number : {SIGTERM, SIGINT})
    std::signal(number, [](int) {
      std::signal(SIGTERM, SIG_DFL);
      std::signal(SIGINT, SIG_DFL);
      const uint64_t one = 1;
      (void)write(stopEvent, &one, sizeof one);
    });
}

} // namespace

struct HttpServer::State {
  HttpOptions options;
  asio::io_context context;
  tcp::acceptor acceptor{context};
};

HttpServer::HttpServer(HttpOptions options) : state_(new State{std::move(options)}) {
  const std::string &host = state_->options.host;
  const std::string port = std::to_string(state_->options.port);
  try {
    const auto addresses =
        tcp::resolver(state_->context).resolve(host, port, tcp::resolver::numeric_service);
    state_->acceptor = tcp::acceptor(state_->context, addresses.begin()->endpoint());
    state_->acceptor.non_blocking(true);
  } catch (const boost::system::system_error &error) {
    rlx::fail("cannot listen on {} at port {}: {}. Choose another --host or --port.", host, port,
              error.code().message());
  }
}

HttpServer::~HttpServer() = default;

std::string HttpServer::url() const {
  const tcp::endpoint end = state_->acceptor.local_endpoint();
  const std::string host = end.address().to_string();
  return fmt::format("http://{}:{}", end.address().is_v6() ? '[' + host + ']' : host, end.port());
}

bool HttpServer::isLoopback() const {
  return state_->acceptor.local_endpoint().address().is_loopback();
}

void HttpServer::run(Handler &handler, const std::function<void()> &onReady) {
  stopOnSignals();
  onReady();
  tcp::acceptor &acceptor = state_->acceptor;
  const size_t limit = state_->options.maxConnections;
  Shared shared{state_->options, handler};
  // Destroying one waits for its thread. What a thread throws ends only its connection.
  std::list<std::future<void>> connections;
  while (!stopping()) {
    const bool knocked =
        await(acceptor.native_handle(), POLLIN, stopEvent, Clock::now() + std::chrono::seconds(1));
    connections.remove_if([](const std::future<void> &connection) {
      return connection.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
    });
    if (!knocked)
      continue;
    auto pause = [] { await(-1, 0, stopEvent, Clock::now() + std::chrono::milliseconds(20)); };
    try {
      if (connections.size() < limit + kRefusedConnections)
        connections.push_back(std::async(std::launch::async, serveConnection, std::ref(shared),
                                         acceptor.accept(), connections.size() < limit));
      else
        pause();
    } catch (const std::runtime_error &) { // There is no descriptor or thread to spare for now.
      pause();
    }
  }
  acceptor.close();
}

} // namespace rlxc::server
