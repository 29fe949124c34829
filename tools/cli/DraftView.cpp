#include "tools/cli/DraftView.h"

#include "runtime/text/Utf8.h"
#include "tools/cli/Console.h"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>
#include <utf8proc.h>

#include <algorithm>
#include <cstdlib>

namespace rlxc::cli {
namespace {

/// Erases the rest of the row, and then of the screen from one cell further on. From the top left
/// corner, tmux and others would first copy the screen, draft and all, into their history.
constexpr std::string_view kErase = "\x1b[m\x1b[K\0337\x1b[C\x1b[J\0338";
constexpr std::string_view kDim = "\x1b[2m";
/// One row down in the same column, which scrolls at the bottom.
constexpr std::string_view kIndex = "\033D";
constexpr std::string_view kSaveCursor = "\0337";
/// Restores the attributes too.
constexpr std::string_view kRestoreCursor = "\0338";

/// Where text leaves a terminal's cursor. After a full row, `column` equals `width`.
struct Cursor {
  int width;
  int column;
  int row = 0;

  /// Moves over the first character, and returns its bytes.
  size_t advance(std::string_view text) {
    const std::string_view character = rlx::firstCharacter(text);
    const int cells = utf8proc_charwidth(rlx::codePoint(character));
    if (character == "\t") {
      column = std::max(column, std::min(column / 8 * 8 + 8, width - 1));
    } else if (character == "\n" || column + cells > width) {
      column = cells;
      ++row;
    } else {
      column += cells;
    }
    return character.size();
  }
};

winsize screenSize() {
  winsize size{};
  ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
  return size.ws_row == 0 || size.ws_col == 0 ? winsize{24, 80} : size;
}

} // namespace

bool DraftView::possible() {
  const char *kind = std::getenv("TERM");
  return isatty(STDOUT_FILENO) && (!kind || std::string_view(kind) != "dumb");
}

DraftView::~DraftView() { writeToTerminal(std::string(kErase) + unwritten_); }

void DraftView::add(std::string_view text) { unwritten_ += withoutControls(text); }

void DraftView::show(std::string_view draft) {
  const winsize screen = screenSize();
  // After a full row the cursor rests on its last character, which erasing would take along. So
  // that character waits for more text, and until then is drawn with the draft.
  Cursor cursor{screen.ws_col, column_};
  size_t written = 0;
  for (size_t at = 0; at < unwritten_.size();) {
    at += cursor.advance(std::string_view(unwritten_).substr(at));
    if (cursor.column < cursor.width) {
      written = at;
      column_ = cursor.column;
    }
  }
  std::string frame = std::string(kErase) + unwritten_.substr(0, written);
  unwritten_.erase(0, written);

  // A saved position is of no use once the screen scrolls, so the rows are made first. One is to
  // spare, as terminals differ on the widths of emoji.
  const std::string safe = withoutControls(draft);
  cursor.row = 0;
  size_t fitting = 0;
  int rows = 0;
  while (fitting < safe.size()) {
    const size_t bytes = cursor.advance(std::string_view(safe).substr(fitting));
    if (cursor.row + 1 >= screen.ws_row)
      break;
    fitting += bytes;
    rows = cursor.row + 1;
  }
  for (int row = 0; row < rows; ++row)
    frame += kIndex;
  if (rows > 0)
    frame += fmt::format("\x1b[{}A", rows);
  writeToTerminal(fmt::format("{}{}{}{}{}{}", frame, kSaveCursor, unwritten_, kDim,
                              safe.substr(0, fitting), kRestoreCursor));
}

} // namespace rlxc::cli
