#pragma once

#include "compiler/import/hub/Http.h"

#include <filesystem>
#include <set>
#include <string>

namespace rlxc {

/// HF_HOME, or its default in the user's cache.
std::filesystem::path huggingFaceHome();

/// Whether `text` is spelled as the hub's names and hashes are, and so is safe in a path or URL.
bool isPlainName(std::string_view text);

/// The hub's HTTP interface for one model, at HF_ENDPOINT and with the user's token.
class HubClient {
public:
  struct Listing {
    /// The head of the main branch: a plain name.
    std::string commit;
    /// Whatever the server says. A name must be checked before it is made into a path.
    std::set<std::string> files;
  };
  struct File {
    std::string name;
    std::string url;
    /// The hash of the contents: a plain name.
    std::string etag;
    uint64_t size = 0;
  };

  explicit HubClient(std::string id);

  Listing list();
  File describe(const std::string &commit, const std::string &name);
  /// Completes `partial`, going on from what it holds. A failure keeps what has come.
  void download(const File &file, const std::filesystem::path &partial,
                const std::function<void(uint64_t done)> &progress);

private:
  /// Explains a response that is not ok. `file` is empty for the listing.
  [[noreturn]] void failFor(const HttpResponse &response, const std::string &file) const;

  std::string id_;
  std::string endpoint_;
  std::string token_;
  HttpClient http_;
};

} // namespace rlxc
