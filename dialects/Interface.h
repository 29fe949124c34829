#pragma once

#include <cstdint>
#include <optional>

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
};

} // namespace rlxc::hir
