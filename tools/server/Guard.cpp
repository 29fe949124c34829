#include "tools/server/Guard.h"

#include <arpa/inet.h>
#include <fmt/core.h>

#include <algorithm>

namespace rlxc::server {
namespace {

bool sameName(std::string_view a, std::string_view b) {
  auto lower = [](uint8_t character) { return std::tolower(character); };
  return std::ranges::equal(a, b, {}, lower, lower);
}

bool isAmong(std::string_view name, const std::vector<std::string> &names) {
  return std::ranges::any_of(names, [&](std::string_view other) { return sameName(name, other); });
}

/// A Host header without its port and brackets.
std::string nameOf(std::string_view host) {
  return std::string(host.starts_with('[') ? host.substr(1, host.find(']') - 1)
                                           : host.substr(0, host.find(':')));
}

bool isAddress(const std::string &name) {
  in6_addr address;
  return inet_pton(AF_INET, name.c_str(), &address) == 1 ||
         inet_pton(AF_INET6, name.c_str(), &address) == 1;
}

/// The time depends only on the length of `given`.
bool matchesSecret(std::string_view given, std::string_view secret) {
  volatile size_t difference = given.size() ^ secret.size();
  for (size_t i = 0; i < given.size(); ++i)
    difference = difference | (given[i] ^ secret[i % secret.size()]);
  return difference == 0;
}

} // namespace

void Guard::checkSite(Exchange &exchange) const {
  const std::optional<std::string_view> host = exchange.header("Host");
  if (!host)
    throw Refusal(400, "the request has no Host header");
  // Another site can point a name of its own at this machine, but it cannot own an address.
  if (const std::string name = nameOf(*host);
      !isAddress(name) && !sameName(name, "localhost") && !isAmong(name, hosts))
    throw Refusal(403, fmt::format("the server does not answer to the name '{:.200}'. Use its "
                                   "address, or start it with --allow-host.",
                                   name));

  const std::optional<std::string_view> origin = exchange.header("Origin");
  if (!origin || isAmong(*origin, {fmt::format("http://{}", *host), // Or through a proxy:
                                   fmt::format("https://{}", *host)}))
    return;
  if (!isAmong(*origin, origins))
    throw Refusal(403, fmt::format("pages of '{:.200}' may not use the server. Start it with "
                                   "--allow-origin to let them.",
                                   *origin));
  exchange.setHeader("Access-Control-Allow-Origin", *origin);
  exchange.setHeader("Vary", "Origin");
  if (const auto wanted = exchange.header("Access-Control-Request-Headers"))
    exchange.setHeader("Access-Control-Allow-Headers", *wanted);
}

void Guard::checkKey(Exchange &exchange) const {
  constexpr std::string_view kScheme = "Bearer ";
  const std::string_view given = exchange.header("Authorization").value_or("");
  if (apiKey.empty() || (sameName(given.substr(0, kScheme.size()), kScheme) &&
                         matchesSecret(given.substr(kScheme.size()), apiKey)))
    return;
  exchange.setHeader("WWW-Authenticate", "Bearer");
  throw Refusal(401, "the API key is missing or wrong. Send it as 'Authorization: Bearer KEY'.", "",
                "invalid_api_key");
}

} // namespace rlxc::server
