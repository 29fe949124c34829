// Cached plans are rlxc/plans/NAME-REQUEST/STATE.rlx in the user's cache. REQUEST is a hash of
// what was asked for: the model, the options and the processor. STATE is a hash of what can change
// under it: the model's files and the compiler. A new plan replaces the others in its folder.

#include "compiler/import/CheckpointFiles.h"
#include "compiler/import/hub/UserCache.h"
#include "runtime/support/Fail.h"
#include "tools/cli/Console.h"
#include "tools/cli/Models.h"

#include <sys/stat.h>
#include <xxhash.h>

namespace fs = std::filesystem;

namespace rlxc::cli {
namespace {

std::string hashOf(std::string_view text) {
  return fmt::format("{:016x}", XXH3_64bits(text.data(), text.size()));
}

/// Changes whenever the file does, and takes no reading. Unlike the time of modification, that of
/// the last status change cannot be set back by a program that copies or unpacks files.
std::string fingerprint(const fs::path &file) {
  struct stat status{};
  if (stat(file.c_str(), &status) != 0)
    return "absent\n";
  return fmt::format("{} {} {}.{} {}.{}\n", status.st_ino, status.st_size, status.st_mtim.tv_sec,
                     status.st_mtim.tv_nsec, status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
}

fs::path cachedPlanPath(const RunArguments &arguments, const fs::path &checkpoint) {
  // A hub id keeps its folder from one commit to the next.
  const fs::path model =
      checkpoint == arguments.model ? fs::canonical(checkpoint) : fs::path(arguments.model);
  const std::string request = fmt::format("{}\n{}\n{}\n{}", model.string(), arguments.precision,
                                          arguments.context, hostDescription());
  std::string state = fingerprint("/proc/self/exe");
  for (const fs::path &file : checkpointFiles(checkpoint))
    state += fingerprint(file);
  const std::string folder = fmt::format("{:.48}-{}", model.filename().string(), hashOf(request));
  return userCacheFolder() / "rlxc" / "plans" / folder / (hashOf(state) + ".rlx");
}

/// Nothing if the plan is absent or damaged, which compiling it cures.
std::optional<rlx::Model> tryToLoad(const fs::path &plan, const rlx::LoadOptions &options) {
  try {
    return rlx::Model::load(plan, options);
  } catch (const rlx::Error &) {
    if (options.expertBudget && tryToLoad(plan, {.threads = options.threads}))
      throw; // It is the budget that is wrong.
    return std::nullopt;
  }
}

} // namespace

rlx::Model loadCachedPlan(const RunArguments &arguments) {
  const fs::path checkpoint = fetchModel(arguments.model, /*withWeights=*/true);
  const fs::path plan = cachedPlanPath(arguments, checkpoint);
  if (auto model = tryToLoad(plan, arguments.load))
    return *model;

  const fs::path lockPath = plan.parent_path() / "lock";
  const rlx::Descriptor lock = lockFile(lockPath, [&] {
    note(fmt::format("note: waiting for another compile of {}", arguments.model));
  });
  if (auto model = tryToLoad(plan, arguments.load))
    return *model;

  // A process that is running an old plan keeps its mapping.
  for (const fs::directory_entry &entry : fs::directory_iterator(plan.parent_path()))
    if (entry.path() != lockPath)
      fs::remove(entry.path());
  note(fmt::format("Compiling {} into {}", arguments.model, plan.string()));
  compileWithProgress(checkpoint, plan,
                      {.precision = arguments.precision,
                       .context = arguments.context,
                       .threads = arguments.load.threads});
  return rlx::Model::load(plan, arguments.load);
}

} // namespace rlxc::cli
