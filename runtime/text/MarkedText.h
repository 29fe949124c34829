#pragma once

#include <string>
#include <vector>

namespace rlx {

/// Text that knows which of its bytes came from a conversation's messages. The tokenizer matches
/// no control token that touches such a byte, so a message cannot forge a turn.
struct MarkedText {
  struct Range {
    size_t begin;
    size_t end;
  };

  std::string text;
  /// Sorted, and neither empty nor overlapping.
  std::vector<Range> quoted;
};

} // namespace rlx
