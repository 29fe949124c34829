#pragma once

#include <string>
#include <string_view>

namespace rlxc::cli {

/// Writes text to the terminal on standard output, followed by a dim draft that is redrawn.
///
/// Between calls the cursor is at the end of the final text, so erasing the draft takes no
/// knowledge of its size. Both texts must be valid UTF-8; control characters are spelled out.
class DraftView {
public:
  /// Whether standard output is a terminal that can move its cursor.
  static bool possible();

  DraftView() = default;
  /// Removes the draft, and writes the rest of the final text.
  ~DraftView();
  DraftView(const DraftView &) = delete;
  DraftView &operator=(const DraftView &) = delete;

  /// Final text, which appears with the next draft.
  void add(std::string_view text);
  void show(std::string_view draft);

private:
  std::string unwritten_;
  int column_ = 0;
};

} // namespace rlxc::cli
