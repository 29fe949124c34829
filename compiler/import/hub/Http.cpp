#include "compiler/import/hub/Http.h"

#include "compiler/import/hub/UserCache.h"
#include "runtime/support/Fail.h"

#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <exception>

namespace rlxc {
namespace {

struct Transfer {
  CURL *curl;
  const HttpRequest &request;
  HttpResponse response;
  /// What onBody threw, which must not pass through libcurl's frames.
  std::exception_ptr thrown;

  void readHead() {
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &response.status);
    long redirects = 0;
    curl_easy_getinfo(curl, CURLINFO_REDIRECT_COUNT, &redirects);
    for (int hop = 0; hop <= redirects; ++hop) {
      curl_header *header = nullptr;
      while ((header = curl_easy_nextheader(curl, CURLH_HEADER, hop, header))) {
        std::string name = header->name;
        std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::tolower(c); });
        response.headers[name] = header->value;
      }
    }
  }

  static size_t receive(char *data, size_t, size_t size, void *self) {
    Transfer &transfer = *static_cast<Transfer *>(self);
    try {
      if (transfer.response.status == 0)
        transfer.readHead();
      if (!transfer.response.ok())
        return CURL_WRITEFUNC_ERROR;
      transfer.request.onBody(transfer.response, {data, size});
      return size;
    } catch (...) {
      transfer.thrown = std::current_exception();
      return CURL_WRITEFUNC_ERROR;
    }
  }
};

} // namespace

std::string HttpResponse::header(std::string_view name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

HttpClient::HttpClient(std::string token)
    : curl_(curl_easy_init(), curl_easy_cleanup), token_(std::move(token)) {
  if (!curl_)
    rlx::fail("cannot start libcurl");
}

HttpResponse HttpClient::send(const HttpRequest &request) {
  CURL *curl = curl_.get();
  Transfer transfer{curl, request};
  std::array<char, CURL_ERROR_SIZE> reason{};

  curl_easy_reset(curl);
  curl_easy_setopt(curl, CURLOPT_URL, request.url.c_str());
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "rlxc/" RLXC_VERSION);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, reason.data());
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, request.timeoutSeconds);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, request.timeoutSeconds);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, 512L * 1024);
  curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, request.followRedirects ? 1L : 0L);
  curl_easy_setopt(curl, CURLOPT_MAXREDIRS, 10L);
  // What starts encrypted stays so.
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR,
                   request.url.starts_with("https:") ? "https" : "http,https");
  curl_easy_setopt(curl, CURLOPT_NOBODY, request.onBody ? 0L : 1L);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, Transfer::receive);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
  if (request.offset != 0)
    curl_easy_setopt(curl, CURLOPT_RANGE, fmt::format("{}-", request.offset).c_str());
  if (!token_.empty()) {
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, token_.c_str());
  }
  if (const auto file = environment({"SSL_CERT_FILE", "CURL_CA_BUNDLE"}))
    curl_easy_setopt(curl, CURLOPT_CAINFO, file->c_str());

  const CURLcode code = curl_easy_perform(curl);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, nullptr);
  if (transfer.thrown)
    std::rethrow_exception(transfer.thrown);
  transfer.readHead();
  // A write error is receive() declining the body of an error page.
  if (code != CURLE_OK && code != CURLE_WRITE_ERROR)
    transfer.response.failure = reason[0] ? reason.data() : curl_easy_strerror(code);
  return transfer.response;
}

std::string HttpClient::escape(const std::string &text) {
  const std::unique_ptr<char, void (*)(void *)> escaped(curl_easy_escape(nullptr, text.c_str(), 0),
                                                        curl_free);
  if (!escaped)
    throw std::bad_alloc();
  return escaped.get();
}

} // namespace rlxc
