// What decoder-only language models share: the usual config keys, and all that surrounds the
// layers.

#pragma once

#include "models/Blocks.h"
#include "models/Config.h"

namespace rlxc::models {

struct Output {
  Value logits;
  int64_t context;
};

/// The defaults of a family's config class in transformers.
struct Defaults {
  int64_t vocabulary;
  int64_t hidden;
  int64_t intermediate;
  int64_t layers;
  int64_t heads;
  /// Without these, there are as many as query heads, and the heads divide `hidden`.
  std::optional<int64_t> kvHeads;
  std::optional<int64_t> headSize;
  int64_t context;
  bool tied;
};

struct DecoderSpec {
  int64_t vocabulary;
  int64_t hidden;
  int64_t layers;
  int64_t context;
  /// Whether the embedding and the head may be one tensor.
  bool tied;
  NormSpec norm;
  MlpSpec mlp;
  AttentionSpec attention;
  /// Multiplies embeddings by √hidden.
  bool scaleEmbedding = false;
  std::optional<double> logitSoftcap;
};

/// Positions are 32-bit.
inline constexpr int64_t kMaxPositions = INT32_MAX;
inline constexpr int64_t kMaxLayers = 1024;

/// Fails on keys that would change the mathematics of any family in a way that is not supported.
void rejectUnsupported(const Config &config);
/// Reads the keys that all families spell alike. That leaves the activation and RoPE.
DecoderSpec readDecoder(const Config &config, const Defaults &defaults);
Activation readActivation(const Config &config, std::string_view key, Activation fallback);

/// A layer that normalises before each branch.
Value preNormLayer(const Scope &layer, const DecoderSpec &spec, Value x);

using Layer = llvm::function_ref<Value(const Scope &layer, int64_t index, Value x)>;

/// The embedding, the layers, the last norm and the head.
Output decoder(const Scope &root, const DecoderSpec &spec, Layer layer);

} // namespace rlxc::models
