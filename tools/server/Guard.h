#pragma once

#include "tools/server/Http.h"

#include <vector>

namespace rlxc::server {

/// Who may use the server. Each check throws a Refusal.
struct Guard {
  /// Empty lets everyone in.
  std::string apiKey;
  /// Names by which the server may be reached, besides localhost and numeric addresses.
  std::vector<std::string> hosts;
  /// Other sites whose pages may use it, as in https://example.com.
  std::vector<std::string> origins;

  /// Keeps other sites' pages out, and lets those in `origins` read the response.
  void checkSite(Exchange &exchange) const;
  void checkKey(Exchange &exchange) const;
};

} // namespace rlxc::server
