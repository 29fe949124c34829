#include "compiler/import/hub/HubClient.h"

#include "compiler/import/hub/UserCache.h"
#include "runtime/support/Fail.h"
#include "runtime/support/Json.h"

#include <fcntl.h>
#include <unistd.h>

#include <charconv>
#include <thread>

namespace fs = std::filesystem;

namespace rlxc {
namespace {

constexpr size_t kMaxListingBytes = 64'000'000;
/// A download gives up after this many tries in a row that bring it no further.
constexpr int kMaxFruitlessTries = 3;

std::string trim(const std::string &text, const char *characters) {
  const size_t first = text.find_first_not_of(characters);
  return first == std::string::npos
             ? ""
             : text.substr(first, text.find_last_not_of(characters) + 1 - first);
}

std::optional<uint64_t> parseCount(std::string_view text) {
  uint64_t count = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(count)
                                                                  : std::nullopt;
}

long timeoutFrom(const char *variable, uint64_t defaultSeconds) {
  const auto seconds = parseCount(environment({variable}).value_or(""));
  return std::clamp<uint64_t>(seconds.value_or(defaultSeconds), 1, 3600);
}

long lookupTimeout() { return timeoutFrom("HF_HUB_ETAG_TIMEOUT", 10); }

std::string readToken() {
  std::string source = "HF_TOKEN";
  std::optional<std::string> text = environment({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"});
  if (!text) {
    const auto path = environmentPath({"HF_TOKEN_PATH"});
    source = path ? *path : huggingFaceHome() / "token";
    std::error_code ignored;
    text = fs::exists(source, ignored) ? rlx::readFile(source) : "";
  }
  std::string token = trim(*text, " \t\r\n\xEF\xBB\xBF");
  if (std::ranges::any_of(token, [](unsigned char c) { return c <= ' ' || c > '~'; }))
    rlx::fail("{} must hold one access token, and nothing else", source);
  return token;
}

bool isWorthRetrying(const HttpResponse &response) {
  return response.status < 400 || response.status == 429 || response.status >= 500;
}

/// A file that grows at its end, and outlives a failure.
class PartialFile {
public:
  explicit PartialFile(const fs::path &path)
      : path_(path), file_(open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666)) {
    check(static_cast<bool>(file_));
    size_ = fs::file_size(path);
  }

  uint64_t size() const { return size_; }
  void sync() const { check(fdatasync(file_.get()) == 0); }

  void clear() {
    check(ftruncate(file_.get(), 0) == 0);
    size_ = 0;
  }

  void append(std::string_view bytes) {
    while (!bytes.empty()) {
      const ssize_t count = write(file_.get(), bytes.data(), bytes.size());
      check(count >= 0);
      size_ += count;
      bytes.remove_prefix(count);
    }
  }

private:
  void check(bool succeeded) const {
    if (!succeeded)
      rlx::failWithErrno("cannot write {}", path_.string());
  }

  fs::path path_;
  rlx::Descriptor file_;
  uint64_t size_ = 0;
};

} // namespace

fs::path huggingFaceHome() {
  const auto home = environmentPath({"HF_HOME"});
  return home ? *home : userCacheFolder() / "huggingface";
}

bool isPlainName(std::string_view text) {
  auto isWord = [](unsigned char c) { return std::isalnum(c) || c == '_'; };
  return !text.empty() && text.size() <= 128 && isWord(text.front()) && isWord(text.back()) &&
         std::ranges::all_of(text, [&](char c) { return isWord(c) || c == '-' || c == '.'; });
}

HubClient::HubClient(std::string id)
    : id_(std::move(id)),
      endpoint_(trim(environment({"HF_ENDPOINT"}).value_or("https://huggingface.co"), "/")),
      token_(readToken()), http_(token_) {}

void HubClient::failFor(const HttpResponse &response, const std::string &file) const {
  if (!response.failure.empty())
    rlx::fail("{} cannot be fetched from {}: {}. Check the network, and try again.",
              file.empty() ? id_ : file, endpoint_, response.failure);

  const char *logIn = token_.empty()
                          ? "set HF_TOKEN to an access token, or run `hf auth login`"
                          : "check that your token (HF_TOKEN, or that of `hf auth login`) is "
                            "valid and may read it";
  const std::string code = response.header("x-error-code");
  if (code == "GatedRepo")
    rlx::fail("{0} is gated. Accept its terms at {1}/{0}, and {2}.", id_, endpoint_, logIn);
  // To those who may not see it, a private model looks like one that does not exist.
  const bool refused = response.status == 401 || response.status == 403;
  if (file.empty() && (refused || response.status == 404))
    rlx::fail("{} shows no model {} (HTTP {}). Check the spelling. If the model is private, {}.",
              endpoint_, id_, response.status, logIn);
  if (refused)
    rlx::fail("{} refuses {} of {} (HTTP {}). If the model is gated or private, {}.", endpoint_,
              file, id_, response.status, logIn);
  if (response.status == 404)
    rlx::fail("{} has no file {} at {}. Tell the model's publisher.", id_, file, endpoint_);
  rlx::fail("{} answers HTTP {} for {}. Try again later.", endpoint_, response.status,
            file.empty() ? id_ : file);
}

HubClient::Listing HubClient::list() {
  const std::string url = fmt::format("{}/api/models/{}/revision/main", endpoint_, id_);
  std::string body;
  auto collect = [&](const HttpResponse &, std::string_view piece) {
    if (body.append(piece).size() > kMaxListingBytes)
      rlx::fail("{} is larger than the limit of {}", url, rlx::formatBytes(kMaxListingBytes));
  };
  const HttpResponse response =
      http_.send({.url = url, .timeoutSeconds = lookupTimeout(), .onBody = collect});
  if (!response.ok())
    failFor(response, "");

  const rlx::Json model = rlx::parseJson(body, url);
  auto text = [](const rlx::Json &object, const char *key) {
    return object.contains(key) && object[key].is_string() ? object[key].get<std::string>() : "";
  };
  Listing listing{text(model, "sha")};
  if (!isPlainName(listing.commit) || !model.contains("siblings"))
    rlx::fail("{} does not give a commit and its files. Check HF_ENDPOINT.", url);
  for (const rlx::Json &sibling : model["siblings"])
    listing.files.insert(text(sibling, "rfilename"));
  return listing;
}

HubClient::File HubClient::describe(const std::string &commit, const std::string &name) {
  File file{name, fmt::format("{}/{}/resolve/{}", endpoint_, id_, commit)};
  for (const std::filesystem::path &part : std::filesystem::path(name))
    file.url += "/" + HttpClient::escape(part);
  // A large file is a redirect to storage, and the redirect itself describes it.
  HttpResponse response =
      http_.send({.url = file.url, .timeoutSeconds = lookupTimeout(), .followRedirects = false});
  const bool redirected = response.failure.empty() && response.status / 100 == 3;
  if (!redirected || response.header("x-linked-size").empty()) {
    if (redirected)
      response = http_.send({.url = file.url, .timeoutSeconds = lookupTimeout()});
    if (!response.ok())
      failFor(response, name);
  }

  auto linkedOr = [&](const char *linked, const char *own) {
    return response.header(response.headers.contains(linked) ? linked : own);
  };
  const std::string etag = linkedOr("x-linked-etag", "etag");
  file.etag = trim(etag.substr(etag.starts_with("W/") ? 2 : 0), "\"");
  const auto size = parseCount(linkedOr("x-linked-size", "content-length"));
  if (!isPlainName(file.etag) || !size)
    rlx::fail("{} does not give the file's hash and size. Check HF_ENDPOINT.", file.url);
  file.size = *size;
  return file;
}

void HubClient::download(const File &file, const fs::path &partial,
                         const std::function<void(uint64_t)> &progress) {
  PartialFile out(partial);
  if (out.size() > file.size)
    out.clear();
  progress(out.size());

  uint64_t furthest = out.size();
  for (int fruitless = 0; out.size() < file.size;) {
    bool started = false;
    auto store = [&](const HttpResponse &response, std::string_view piece) {
      const bool first = !std::exchange(started, true);
      if (first && response.status != 206)
        out.clear();
      const bool misplaced =
          first && response.status == 206 &&
          !response.header("content-range").starts_with(fmt::format("bytes {}-", out.size()));
      if (misplaced || piece.size() > file.size - out.size()) {
        out.clear();
        rlx::fail("{} sent other bytes than the {} that it announced. Try again later.", file.url,
                  rlx::formatBytes(file.size));
      }
      out.append(piece);
      progress(out.size());
    };
    const HttpResponse response =
        http_.send({.url = file.url,
                    .timeoutSeconds = timeoutFrom("HF_HUB_DOWNLOAD_TIMEOUT", 30),
                    .offset = out.size(),
                    .onBody = store});
    if (out.size() == file.size)
      break;
    if (!isWorthRetrying(response))
      failFor(response, file.name);
    fruitless = out.size() > furthest ? 0 : fruitless + 1;
    furthest = std::max(furthest, out.size());
    if (fruitless == kMaxFruitlessTries)
      rlx::fail("the download of {} stopped at {} of {} ({}). Run the command again to resume it.",
                file.url, rlx::formatBytes(out.size()), rlx::formatBytes(file.size),
                response.failure.empty() ? fmt::format("HTTP {}", response.status)
                                         : response.failure);
    std::this_thread::sleep_for(std::chrono::milliseconds(500 * fruitless));
  }
  out.sync();
}

} // namespace rlxc
