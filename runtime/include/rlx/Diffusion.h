#pragma once

#include "rlx/Plan.h"

#include <optional>
#include <span>

namespace rlx {

/// How a diffusion model fills in a block. A step predicts a token for each masked place, and its
/// confidence is that token's probability after the sampling stages. The defaults are LLaDA2's.
struct DiffusionOptions {
  /// Blocks start at position 0, so the first may begin with the end of the prompt. At most 1024.
  int blockLength = 32;
  /// The most steps to fill a block in: each fills at least its share of `blockLength` places,
  /// the most confident first.
  int steps = 32;
  /// A step also fills every place whose confidence is above this.
  float threshold = 0.95F;
  /// Unset takes Model::maskToken().
  std::optional<Token> maskToken;
  /// Turns on LLaDA2.1's editing: a step also replaces a token of the block that it now predicts
  /// otherwise, with a confidence above this. A block's text is then final only once it is done.
  std::optional<float> editingThreshold;
  /// With editing, the most steps after a block is full. One that changes nothing is the last.
  int maxPostSteps = 16;

  /// Throws an Error that names the first option out of its range.
  void validate() const;
};

/// A block as a step left it.
struct BlockState {
  /// Of its first token, counted from the start of the prompt.
  size_t position = 0;
  /// Valid until the callback returns.
  std::span<const Token> tokens;
  /// So many of them are final. Among the rest, `maskToken` marks a place yet to be filled.
  size_t settled = 0;
  Token maskToken = 0;
  /// How many steps the block has had.
  int steps = 0;
};

} // namespace rlx
