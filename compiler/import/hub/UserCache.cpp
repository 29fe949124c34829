#include "compiler/import/hub/UserCache.h"

#include "runtime/support/Fail.h"

#include <fcntl.h>
#include <sys/file.h>

#include <cstdlib>

namespace fs = std::filesystem;

namespace rlxc {
namespace {

fs::path homeFolder() {
  const std::optional<std::string> home = environment({"HOME"});
  if (!home)
    rlx::fail("cannot find the user's cache, as HOME is not set. Set HOME or XDG_CACHE_HOME.");
  return *home;
}

} // namespace

std::optional<std::string> environment(std::initializer_list<const char *> names) {
  for (const char *name : names)
    if (const char *value = std::getenv(name); value && *value)
      return value;
  return std::nullopt;
}

std::optional<fs::path> environmentPath(std::initializer_list<const char *> names) {
  const std::optional<std::string> value = environment(names);
  if (value && (*value == "~" || value->starts_with("~/")))
    return homeFolder().string() + value->substr(1);
  return value;
}

fs::path userCacheFolder() {
  const std::optional<fs::path> folder = environmentPath({"XDG_CACHE_HOME"});
  return folder ? *folder : homeFolder() / ".cache";
}

void createFolders(const fs::path &folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error)
    rlx::fail("cannot create the folder {}: {}", folder.string(), error.message());
}

rlx::Descriptor lockFile(const fs::path &path, const std::function<void()> &beforeWaiting) {
  createFolders(path.parent_path());
  rlx::Descriptor file(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
  if (!file)
    rlx::failWithErrno("cannot create {}", path.string());
  if (flock(file.get(), LOCK_EX | LOCK_NB) == 0)
    return file;
  if (errno == EWOULDBLOCK)
    beforeWaiting();
  if (flock(file.get(), LOCK_EX) != 0)
    rlx::failWithErrno("cannot lock {}", path.string());
  return file;
}

} // namespace rlxc
