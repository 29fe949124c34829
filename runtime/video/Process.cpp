#include "runtime/video/Process.h"

#include "runtime/support/Fail.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <system_error>

namespace rlx {

Process::Process(std::vector<std::string> arguments, const Descriptor &input)
    : log_(memfd_create("log", MFD_CLOEXEC)) {
  int ends[2];
  if (!log_ || pipe2(ends, O_CLOEXEC) != 0)
    throw std::system_error(errno, std::generic_category());
  output_ = Descriptor(ends[0]);
  const Descriptor writingEnd(ends[1]);

  std::vector<char *> list(arguments.size() + 1);
  for (size_t index = 0; index < arguments.size(); ++index)
    list[index] = arguments[index].data();
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, input.get(), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, writingEnd.get(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, log_.get(), STDERR_FILENO);
  const int error = posix_spawnp(&id_, list[0], &actions, nullptr, list.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0)
    throw std::system_error(error, std::generic_category());
}

Process::~Process() {
  if (id_ != 0) {
    kill(id_, SIGKILL);
    wait();
  }
}

bool Process::refill() {
  if (!unread_.empty())
    return true;
  const ssize_t count = TEMP_FAILURE_RETRY(::read(output_.get(), block_.data(), block_.size()));
  if (count < 0)
    failWithErrno("cannot read a program's output");
  unread_ = std::string_view(block_).substr(0, count);
  return count > 0;
}

std::optional<std::string> Process::readLine() {
  std::string line;
  while (refill()) {
    const size_t end = unread_.find('\n');
    line += unread_.substr(0, end);
    unread_.remove_prefix(end == unread_.npos ? unread_.size() : end + 1);
    if (end != unread_.npos)
      return line;
  }
  return {};
}

bool Process::read(std::span<uint8_t> bytes) {
  while (!bytes.empty() && refill()) {
    const size_t count = unread_.copy(reinterpret_cast<char *>(bytes.data()), bytes.size());
    unread_.remove_prefix(count);
    bytes = bytes.subspan(count);
  }
  return bytes.empty();
}

bool Process::wait() {
  int status = 0;
  TEMP_FAILURE_RETRY(waitpid(id_, &status, 0));
  id_ = 0;
  return status == 0;
}

std::string Process::log() const { return readFile(log_.procPath()); }

} // namespace rlx
