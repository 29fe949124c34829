#pragma once

#include "runtime/support/File.h"

#include <sys/types.h>

#include <optional>
#include <vector>

namespace rlx {

/// A running program whose output is read as it comes. Destroying this ends the program.
class Process {
public:
  /// Starts `arguments[0]` from the PATH, with no shell. Throws std::system_error if it cannot.
  Process(std::vector<std::string> arguments, const Descriptor &input);
  ~Process();
  Process(const Process &) = delete;
  Process &operator=(const Process &) = delete;

  /// The next line without its end, or nothing once the output has ended.
  std::optional<std::string> readLine();
  /// False if the output ends before `bytes` is full.
  bool read(std::span<uint8_t> bytes);

  /// Waits for the program, once its output has ended, and says whether it succeeded.
  bool wait();
  /// What it has written to standard error.
  std::string log() const;

private:
  /// False at the end of the output.
  bool refill();

  pid_t id_ = 0;
  Descriptor output_;
  Descriptor log_;
  std::string block_ = std::string(1 << 16, '\0');
  std::string_view unread_;
};

} // namespace rlx
