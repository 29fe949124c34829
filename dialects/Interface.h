#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace rlxc::hir {

/// How an encoder's input becomes rows. `Encoder` in runtime/core/Plan.fbs explains it.
struct EncoderInterface {
  int64_t patch = 0;
  int64_t pool = 1;
  bool pooled = false;
  int64_t height = 0;
  int64_t width = 0;
  bool classRow = false;
  bool channelsLast = false;
};

struct Port {
  std::string name;
  int64_t width = 0;
};

/// What a `@forward` expects of those who run it.
struct Interface {
  /// The most positions in a sequence.
  int64_t context = 0;
  /// Whether a row's logits are for its own token, which is filled in by block diffusion.
  bool diffusion = false;
  /// The token of a language model's row whose values are given.
  int64_t givenToken = 0;
  /// An encoder takes each sequence whole, in one step.
  std::optional<EncoderInterface> encoder;
  /// The name of a network's result. A network is an encoder of rows whose inputs have names.
  std::string output;

  // The compiler works these out.

  /// A network's inputs, in the order in which they lie side by side in a given row.
  std::vector<Port> inputs;
  /// Whether no row's result depends on another row, or on its position.
  bool independent = false;
};

} // namespace rlxc::hir
