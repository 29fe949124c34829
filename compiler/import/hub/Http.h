#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

namespace rlxc {

struct HttpResponse {
  long status = 0;
  /// By lower-case name, over all redirects; the last value counts.
  std::map<std::string, std::string, std::less<>> headers;
  /// Why no whole response came, if none did.
  std::string failure;

  bool ok() const { return failure.empty() && status / 100 == 2; }
  /// Empty if there is no such header.
  std::string header(std::string_view name) const;
};

struct HttpRequest {
  std::string url;
  /// Gives up when connecting, or a silence, takes this long.
  long timeoutSeconds = 0;
  bool followRedirects = true;
  /// Asks for the body from this byte on. A server may ignore that, and answer 200 for 206.
  uint64_t offset = 0;
  /// Receives the pieces of a successful response's body, and may throw. Empty makes it a HEAD.
  std::function<void(const HttpResponse &, std::string_view piece)> onBody;
};

/// Sends requests over connections that it keeps open.
class HttpClient {
public:
  /// `token`, if not empty, goes to the scheme, host and port of a request's own URL, and not to
  /// any other that it is redirected to.
  explicit HttpClient(std::string token);

  HttpResponse send(const HttpRequest &request);

  /// Text as one segment of a URL's path.
  static std::string escape(const std::string &text);

private:
  std::unique_ptr<void, void (*)(void *)> curl_;
  std::string token_;
};

} // namespace rlxc
