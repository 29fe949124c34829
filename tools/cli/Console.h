#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

namespace rlxc::cli {

/// Thrown when nobody reads standard output any more, as after `| head`. It is no failure.
struct OutputClosed {};

/// Spells out the C0 and C1 controls and DEL, but for tabs and line ends.
std::string withoutControls(std::string_view text);

/// Writes to the terminal on standard output, control codes and all. It never throws.
void writeToTerminal(std::string_view bytes);

/// Writes results to standard output at once. A pipe or file gets the bytes as they are. On a
/// terminal control characters are spelled out, as text from a model or file could drive it.
void print(std::string_view text);

/// Writes to standard error, always with control characters spelled out.
void printStatus(std::string_view text);

/// The same for a whole line, which replaces any progress that is showing.
void note(std::string_view line);

/// Shows how far a job has come: on a terminal as a line that is redrawn and removed at
/// the end, and elsewhere as one line for each label.
class Progress {
public:
  Progress() = default;
  ~Progress();
  Progress(const Progress &) = delete;
  Progress &operator=(const Progress &) = delete;

  /// Of a job in bytes.
  void update(const std::string &label, uint64_t done, uint64_t total);
  /// Of one whose total is shown as `whole`.
  void update(const std::string &label, uint64_t done, uint64_t total, std::string_view whole);

private:
  std::string label_;
  std::chrono::steady_clock::time_point drawn_;
};

/// Turns the signals that files and pipes can raise into errors.
void handleFileSignals();

/// While one lives, Ctrl-C is recorded and does not end the program.
class InterruptGuard {
public:
  InterruptGuard();
  ~InterruptGuard();
  InterruptGuard(const InterruptGuard &) = delete;
  InterruptGuard &operator=(const InterruptGuard &) = delete;

  bool interrupted() const;

private:
  void (*previous_)(int) = nullptr;
};

} // namespace rlxc::cli
