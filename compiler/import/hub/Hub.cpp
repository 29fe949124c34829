// The cache has the layout of huggingface_hub, so that each finds what the other has downloaded:
//
//   models--OWNER--NAME/blobs/ETAG               a file's bytes (ETAG.incomplete while they come)
//   models--OWNER--NAME/snapshots/COMMIT/FILE    a link to its blob
//   models--OWNER--NAME/refs/main                the commit that was last fetched
//   .locks/models--OWNER--NAME/ETAG.lock         held while a blob is written

#include "compiler/import/hub/Hub.h"

#include "compiler/import/CheckpointFiles.h"
#include "compiler/import/hub/HubClient.h"
#include "compiler/import/hub/UserCache.h"
#include "runtime/support/Fail.h"

#include <strings.h>

#include <algorithm>
#include <array>

namespace fs = std::filesystem;

namespace rlxc {
namespace {

bool isPresent(const fs::path &path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

bool isHubId(std::string_view text) {
  auto isName = [](std::string_view name) {
    return isPlainName(name) && name.find("--") == std::string_view::npos;
  };
  const size_t slash = text.find('/');
  return slash != std::string_view::npos && isName(text.substr(0, slash)) &&
         isName(text.substr(slash + 1)) && !text.ends_with(".rlx");
}

bool isOffline() {
  const std::string value = environment({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"}).value_or("");
  return std::ranges::any_of(std::array{"1", "on", "yes", "true"},
                             [&](const char *yes) { return strcasecmp(value.c_str(), yes) == 0; });
}

fs::path hubCacheFolder() {
  const auto folder = environmentPath({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"});
  return folder ? *folder : huggingFaceHome() / "hub";
}

/// One model's part of the cache.
class CachedModel {
public:
  CachedModel(const std::string &id, const FetchOptions &options) : id_(id), options_(options) {
    const std::string name = "models--" + std::string(id).replace(id.find('/'), 1, "--");
    folder_ = hubCacheFolder() / name;
    locks_ = hubCacheFolder() / ".locks" / name;
  }

  const fs::path &folder() const { return folder_; }

  /// The snapshot that was last fetched, if it has the files that are needed.
  std::optional<fs::path> lastSnapshot() const {
    const std::string commit = lastCommit();
    if (!isPlainName(commit))
      return std::nullopt;
    fs::path snapshot = folder_ / "snapshots" / commit;
    auto has = [&](const std::string &name) { return isPresent(snapshot / name); };
    auto hasWeights = [&] {
      return has(kWeightsFile) ||
             (has(kShardIndexFile) &&
              std::ranges::all_of(shardNames(snapshot / kShardIndexFile), has));
    };
    if (options_.weights ? has("config.json") && hasWeights() : has("tokenizer.json"))
      return snapshot;
    return std::nullopt;
  }

  fs::path update(HubClient &hub, const HubClient::Listing &listing) const {
    const fs::path snapshot = folder_ / "snapshots" / listing.commit;
    auto isListed = [&](const std::string &name) { return listing.files.contains(name); };
    auto fetch = [&](const std::string &name) { fetchFile(hub, listing.commit, snapshot / name); };

    if (options_.weights && !isListed(kWeightsFile) && !isListed(kShardIndexFile))
      failWithoutWeights(id_, std::ranges::any_of(kPickleFiles, isListed));
    if (const char *name = options_.weights ? "config.json" : "tokenizer.json"; !isListed(name))
      rlx::fail("{} has no {} on the hub, so rlxc cannot use it", id_, name);

    // Weights come last, so that a snapshot which has them is whole.
    for (const char *name : kDescriptionFiles)
      if (isListed(name))
        fetch(name);
    if (options_.weights && isListed(kWeightsFile)) {
      fetch(kWeightsFile);
    } else if (options_.weights) {
      fetch(kShardIndexFile);
      std::ranges::for_each(shardNames(snapshot / kShardIndexFile), fetch);
    }

    if (lastCommit() != listing.commit) {
      createFolders(folder_ / "refs");
      rlx::AtomicFile ref(folder_ / "refs" / "main");
      ref.writeAt(0, std::as_bytes(std::span(listing.commit)));
      ref.commit();
    }
    return snapshot;
  }

private:
  std::string lastCommit() const {
    const fs::path ref = folder_ / "refs" / "main";
    return isPresent(ref) ? rlx::readFile(ref) : "";
  }

  void fetchFile(HubClient &hub, const std::string &commit, const fs::path &link) const {
    if (isPresent(link))
      return;
    const std::string name = link.filename();
    const HubClient::File file = hub.describe(commit, name);
    const rlx::Descriptor lock = lockFile(locks_ / (file.etag + ".lock"), [&] {
      options_.note(fmt::format("waiting for another download of {}", name));
    });

    const fs::path blob = folder_ / "blobs" / file.etag;
    if (!isPresent(blob)) {
      createFolders(blob.parent_path());
      const fs::path partial = blob.string() + ".incomplete";
      hub.download(file, partial, [&](uint64_t done) { options_.progress(name, done, file.size); });
      fs::rename(partial, blob);
    }
    if (!isPresent(link)) {
      createFolders(link.parent_path());
      fs::remove(link); // A link whose blob was deleted.
      fs::create_symlink(fs::path("../../blobs") / file.etag, link);
    }
  }

  std::string id_;
  const FetchOptions &options_;
  fs::path folder_;
  fs::path locks_;
};

} // namespace

fs::path locateModel(const std::string &model, const FetchOptions &options) {
  std::error_code error;
  if (fs::exists(model, error))
    return model;
  if (error)
    rlx::fail("cannot open {}: {}", model, error.message());
  if (!isHubId(model))
    rlx::fail("there is no file or folder {}. Check the path, or give a hub id as owner/name.",
              model);

  const CachedModel cached(model, options);
  if (isOffline()) {
    if (const auto snapshot = cached.lastSnapshot())
      return *snapshot;
    rlx::fail("there is no folder {}, and no whole copy of that model in {}. Check the name, or "
              "unset HF_HUB_OFFLINE to download it.",
              model, cached.folder().string());
  }

  HubClient hub(model);
  HubClient::Listing listing;
  try {
    listing = hub.list();
  } catch (const rlx::Error &problem) {
    const auto snapshot = cached.lastSnapshot();
    if (!snapshot)
      rlx::fail("there is no folder {}, and {}", model, problem.what());
    options.note(fmt::format("using the cached copy of {}, as {}", model, problem.what()));
    return *snapshot;
  }
  return cached.update(hub, listing);
}

} // namespace rlxc
