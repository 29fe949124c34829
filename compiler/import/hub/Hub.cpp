// The cache has the layout of huggingface_hub, so that each finds what the other has downloaded:
//
//   models--OWNER--NAME/blobs/ETAG               a file's bytes (ETAG.incomplete while they come)
//   models--OWNER--NAME/snapshots/COMMIT/FILE    a link to its blob
//   models--OWNER--NAME/refs/main                the commit that was last fetched
//   .locks/models--OWNER--NAME/ETAG.lock         held while a blob is written

#include "compiler/import/hub/Hub.h"

#include "compiler/import/gguf/GgufNames.h"
#include "compiler/import/hub/HubClient.h"
#include "compiler/import/hub/UserCache.h"
#include "runtime/support/Fail.h"

#include <fmt/format.h>
#include <strings.h>

#include <algorithm>
#include <array>
#include <functional>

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

/// Whether a name from the server stays within the snapshot, and is safe to print.
bool isSafePath(const std::string &name) {
  return std::ranges::none_of(name, [](unsigned char c) { return c < ' '; }) &&
         !name.starts_with('/') && !name.starts_with('.') && name.find("/.") == std::string::npos &&
         name.find("//") == std::string::npos;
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
  /// A `tag` picks one of the repository's GGUF models.
  CachedModel(const std::string &id, std::string tag, const FetchOptions &options)
      : id_(id), tag_(std::move(tag)), options_(options) {
    const std::string name = "models--" + std::string(id).replace(id.find('/'), 1, "--");
    folder_ = hubCacheFolder() / name;
    locks_ = hubCacheFolder() / ".locks" / name;
  }

  const fs::path &folder() const { return folder_; }

  /// The model in the snapshot that was last fetched, if that has the files that are needed.
  std::optional<fs::path> lastSnapshot() const {
    const std::string commit = lastCommit();
    if (!isPlainName(commit))
      return std::nullopt;
    fs::path snapshot = snapshotOf(commit);
    auto has = [&](const std::string &name) { return isPresent(snapshot / name); };
    auto hasWeights = [&] {
      return has(kWeightsFile) ||
             (has(kShardIndexFile) &&
              std::ranges::all_of(shardNames(snapshot / kShardIndexFile, options_.needs), has));
    };
    if (tag_.empty() &&
        (options_.weights ? has("config.json") && hasWeights() : has("tokenizer.json")))
      return snapshot;

    std::set<std::string> names;
    std::error_code ignored;
    for (const fs::directory_entry &entry : fs::recursive_directory_iterator(snapshot, ignored))
      names.insert(entry.path().lexically_relative(snapshot));
    const std::optional<std::string> gguf = chooseGguf(names);
    if (gguf && std::ranges::all_of(ggufShardNames(*gguf), has))
      return snapshot / *gguf;
    return std::nullopt;
  }

  fs::path update(HubClient &hub, const HubClient::Listing &listing) const {
    std::set<std::string> names = listing.files;
    std::erase_if(names, std::not_fn(isSafePath));
    const bool wantsGguf =
        !tag_.empty() || !(names.contains(kWeightsFile) || names.contains(kShardIndexFile));
    const std::optional<std::string> gguf = wantsGguf ? chooseGguf(names) : std::nullopt;
    if (!gguf && !tag_.empty()) {
      const std::vector<std::string> models = ggufModels(names);
      rlx::fail("{} has no GGUF model whose name ends in {}. It has {}{}", id_, tag_,
                models.empty() ? "no GGUF files." : "these:\n  ", fmt::join(models, "\n  "));
    }

    if (gguf)
      for (const fs::path &shard : ggufShardNames(*gguf))
        fetchFile(hub, listing.commit, shard);
    else
      fetchFolder(hub, listing);
    if (lastCommit() != listing.commit) {
      createFolders(folder_ / "refs");
      rlx::AtomicFile ref(folder_ / "refs" / "main");
      ref.writeAt(0, std::as_bytes(std::span(listing.commit)));
      ref.commit();
    }
    return gguf ? snapshotOf(listing.commit) / *gguf : snapshotOf(listing.commit);
  }

private:
  fs::path snapshotOf(const std::string &commit) const { return folder_ / "snapshots" / commit; }

  /// The first shard of the GGUF model that is meant, if there is one. Several are an error.
  std::optional<std::string> chooseGguf(const std::set<std::string> &names) const {
    const std::vector<std::string> models = ggufModels(names, tag_);
    if (models.size() > 1)
      rlx::fail("{0} has several GGUF models. Pick one by its name or the end of it, as in "
                "{0}:Q4_K_M:\n  {1}",
                id_, fmt::join(models, "\n  "));
    return models.empty() ? std::nullopt : std::optional(models[0]);
  }

  void fetchFolder(HubClient &hub, const HubClient::Listing &listing) const {
    auto isListed = [&](const std::string &name) { return listing.files.contains(name); };
    auto fetch = [&](const std::string &name) { fetchFile(hub, listing.commit, name); };

    if (options_.weights && !isListed(kWeightsFile) && !isListed(kShardIndexFile))
      failWithoutWeights(id_, std::ranges::any_of(kPickleFiles, isListed));
    if (const char *name = options_.weights ? "config.json" : "tokenizer.json"; !isListed(name))
      rlx::fail("{} has no {} on the hub, so rlxc cannot use it", id_, name);

    // Weights come last, so that a snapshot which has any has all else, whichever part they are of.
    for (const char *name : kDescriptionFiles)
      if (isListed(name))
        fetch(name);
    if (!options_.weights)
      return;
    try {
      options_.check(snapshotOf(listing.commit));
    } catch (const rlx::Error &error) {
      rlx::fail("{}: {}", id_, error.what());
    }
    if (isListed(kWeightsFile)) {
      fetch(kWeightsFile);
    } else {
      fetch(kShardIndexFile);
      std::ranges::for_each(
          shardNames(snapshotOf(listing.commit) / kShardIndexFile, options_.needs), fetch);
    }
  }

  std::string lastCommit() const {
    const fs::path ref = folder_ / "refs" / "main";
    return isPresent(ref) ? rlx::readFile(ref) : "";
  }

  void fetchFile(HubClient &hub, const std::string &commit, const std::string &name) const {
    const fs::path link = snapshotOf(commit) / name;
    if (isPresent(link))
      return;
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
      fs::create_symlink(blob.lexically_relative(link.parent_path()), link);
    }
  }

  std::string id_;
  std::string tag_;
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
  const size_t colon = std::min(model.find(':'), model.size());
  const std::string id = model.substr(0, colon);
  // Without a tag, "models/x.gguf" is far likelier a mistyped path than a repository.
  if (!isHubId(id) || model.ends_with(':') || (id == model && id.ends_with(".gguf")))
    rlx::fail("there is no file or folder {}. Check the path, or give a hub id as owner/name.",
              model);

  const CachedModel cached(id, model.substr(std::min(colon + 1, model.size())), options);
  if (isOffline()) {
    if (const auto snapshot = cached.lastSnapshot())
      return *snapshot;
    rlx::fail("there is no folder {}, and no whole copy of that model in {}. Check the name, or "
              "unset HF_HUB_OFFLINE to download it.",
              model, cached.folder().string());
  }

  HubClient hub(id);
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
