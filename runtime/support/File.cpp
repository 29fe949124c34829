#include "runtime/support/File.h"

#include "runtime/support/Fail.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <random>

namespace fs = std::filesystem;

namespace rlx {
namespace {

Descriptor openForReading(const fs::path &path, int flags = 0) {
  Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | flags));
  if (!file)
    failWithErrno("cannot open {}", path.string());
  return file;
}

} // namespace

Descriptor::~Descriptor() {
  if (number_ >= 0)
    close(number_);
}

std::string Descriptor::procPath() const { return fmt::format("/proc/self/fd/{}", number_); }

std::string readFile(const fs::path &path, uint64_t limit) {
  const Descriptor file = openForReading(path);
  std::string text;
  std::array<char, 1 << 16> block;
  while (const ssize_t count = read(file.get(), block.data(), block.size())) {
    if (count < 0 && errno == EINTR)
      continue;
    if (count < 0)
      failWithErrno("cannot read {}", path.string());
    if (text.size() + count > limit)
      fail("{} is larger than the limit of {}", path.string(), formatBytes(limit));
    text.append(block.data(), count);
  }
  return text;
}

Mapping::~Mapping() {
  if (!bytes_.empty())
    munmap(bytes_.data(), bytes_.size());
}

Mapping Mapping::ofFile(const fs::path &path) {
  // Without O_NONBLOCK, opening a pipe that has no writer would hang before it can be refused.
  const Descriptor file = openForReading(path, O_NONBLOCK);
  struct stat status{};
  if (fstat(file.get(), &status) != 0 || !S_ISREG(status.st_mode))
    fail("{} is not a regular file", path.string());
  Mapping mapping;
  if (status.st_size == 0)
    return mapping;
  void *start = mmap(nullptr, status.st_size, PROT_READ, MAP_SHARED, file.get(), 0);
  if (start == MAP_FAILED)
    failWithErrno("cannot map {}", path.string());
  mapping.bytes_ = {static_cast<std::byte *>(start), static_cast<size_t>(status.st_size)};
  return mapping;
}

Mapping Mapping::ofZeros(uint64_t size) {
  Mapping mapping;
  if (size == 0)
    return mapping;
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
  void *start = mmap(nullptr, size, PROT_READ | PROT_WRITE, flags, -1, 0);
  if (start == MAP_FAILED)
    failWithErrno("cannot allocate {}", formatBytes(size));
  mapping.bytes_ = {static_cast<std::byte *>(start), size};
  return mapping;
}

void releasePages(Bytes partOfFile) {
  const size_t intoPage = reinterpret_cast<uintptr_t>(partOfFile.data()) % getpagesize();
  madvise(const_cast<std::byte *>(partOfFile.data()) - intoPage, partOfFile.size() + intoPage,
          MADV_DONTNEED);
}

AtomicFile::AtomicFile(const fs::path &path) {
  // Write through a link, and never replace a device or a folder.
  std::error_code error;
  path_ = fs::weakly_canonical(fs::absolute(path, error), error);
  if (error)
    fail("cannot write {}: {}", path.string(), error.message());
  if (fs::exists(path_, error) && !fs::is_regular_file(path_, error))
    fail("cannot write {}: it is not a regular file", path.string());

  const fs::path folder = path_.parent_path();
  temporary_ = folder / fmt::format(".rlx-{:08x}.partial", std::random_device()());
  file_ = Descriptor(open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666));
  if (!file_) { // Network file systems have no unnamed files.
    file_ = Descriptor(open(temporary_.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666));
    named_ = static_cast<bool>(file_);
  }
  if (!file_)
    failWithErrno("cannot write {}", path.string());
}

AtomicFile::~AtomicFile() {
  if (named_)
    unlink(temporary_.c_str());
}

void AtomicFile::writeAt(uint64_t offset, Bytes bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = pwrite(file_.get(), bytes.data(), bytes.size(), offset);
    if (count < 0 && errno == EINTR)
      continue;
    if (count < 0)
      failWithErrno("cannot write {}", path_.string());
    offset += count;
    bytes = bytes.subspan(count);
  }
}

void AtomicFile::commit() {
  if (fdatasync(file_.get()) != 0)
    failWithErrno("cannot write {}", path_.string());
  if (!named_ && linkat(AT_FDCWD, file_.procPath().c_str(), AT_FDCWD, temporary_.c_str(),
                        AT_SYMLINK_FOLLOW) != 0)
    failWithErrno("cannot write {}", path_.string());
  named_ = true;
  if (rename(temporary_.c_str(), path_.c_str()) != 0)
    failWithErrno("cannot write {}", path_.string());
  named_ = false;
}

} // namespace rlx
