#include "tools/cli/Console.h"

#include "runtime/support/Fail.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <utility>

namespace rlxc::cli {
namespace {

std::atomic<bool> interruptSeen;
bool progressShowing = false;

bool writeAll(int file, std::string_view text) {
  while (!text.empty()) {
    const ssize_t count = write(file, text.data(), text.size());
    if (count >= 0) {
      text.remove_prefix(count);
    } else if (errno == EAGAIN) { // A parent process may hand down a pipe that does not block.
      pollfd writable{file, POLLOUT};
      poll(&writable, 1, -1);
    } else if (errno != EINTR) {
      return false;
    }
  }
  return true;
}

void eraseProgress() {
  if (std::exchange(progressShowing, false))
    writeAll(STDERR_FILENO, "\r\x1b[K");
}

} // namespace

std::string withoutControls(std::string_view text) {
  std::string safe;
  for (size_t i = 0; i < text.size(); ++i) {
    const unsigned char byte = text[i];
    const unsigned char next = i + 1 < text.size() ? text[i + 1] : 0;
    if (byte == 0xc2 && next >= 0x80 && next <= 0x9f) {
      safe += fmt::format("\\u{:04x}", next);
      ++i;
    } else if ((byte < ' ' && byte != '\n' && byte != '\t') || byte == 0x7f) {
      if (byte != '\r' || next != '\n')
        safe += fmt::format("\\x{:02x}", byte);
    } else {
      safe += text[i];
    }
  }
  return safe;
}

void writeToTerminal(std::string_view bytes) { writeAll(STDOUT_FILENO, bytes); }

void print(std::string_view text) {
  static const bool toTerminal = isatty(STDOUT_FILENO);
  if (toTerminal ? writeAll(STDOUT_FILENO, withoutControls(text)) : writeAll(STDOUT_FILENO, text))
    return;
  if (errno == EPIPE)
    throw OutputClosed();
  rlx::failWithErrno("cannot write to standard output");
}

void printStatus(std::string_view text) {
  eraseProgress();
  writeAll(STDERR_FILENO, withoutControls(text));
}

void note(std::string_view line) { printStatus(std::string(line) + '\n'); }

Progress::~Progress() { eraseProgress(); }

void Progress::update(const std::string &label, uint64_t done, uint64_t total) {
  update(label, done, total, rlx::formatBytes(total));
}

void Progress::update(const std::string &label, uint64_t done, uint64_t total,
                      std::string_view whole) {
  static const bool toTerminal = isatty(STDERR_FILENO);
  const bool isNew = std::exchange(label_, label) != label;
  const auto now = std::chrono::steady_clock::now();
  if (!toTerminal && isNew)
    note(fmt::format("{} ({})", label, whole));
  if (!toTerminal || (!isNew && progressShowing && now - drawn_ < std::chrono::milliseconds(100)))
    return;
  drawn_ = now;

  std::string line =
      fmt::format("{}: {}% of {}", label, total == 0 ? 100 : done * 100 / total, whole);
  // A line that wraps could not be erased.
  if (winsize size{}; ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col != 0 &&
                      line.size() >= size.ws_col)
    line.erase(0, line.size() + 1 - size.ws_col);
  printStatus(line);
  progressShowing = true;
}

void handleFileSignals() {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  std::signal(SIGBUS, [](int) {
    constexpr char kMessage[] = "error: a file in use was cut short, or its disk cannot be read\n";
    (void)write(STDERR_FILENO, kMessage, sizeof kMessage - 1);
    _exit(1);
  });
}

InterruptGuard::InterruptGuard() {
  interruptSeen = false;
  previous_ = std::signal(SIGINT, [](int) {
    interruptSeen = true;
    std::signal(SIGINT, SIG_DFL); // A second one ends a step that takes long, such as a tower's.
  });
}

InterruptGuard::~InterruptGuard() { std::signal(SIGINT, previous_); }

bool InterruptGuard::interrupted() const { return interruptSeen; }

} // namespace rlxc::cli
