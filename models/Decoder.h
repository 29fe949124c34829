// What decoder-only language models share: the usual config keys, and all that surrounds the
// layers.

#pragma once

#include "models/Blocks.h"
#include "models/Families.h"

namespace rlxc::models {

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
  /// Whether the family reads `per_layer_config` and `use_bidirectional_attention`.
  bool variesLayers = false;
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
  std::string_view embeddingName = "embed_tokens";
  /// Multiplies embeddings by √hidden.
  bool scaleEmbedding = false;
  std::optional<double> logitSoftcap;
};

/// Fails on keys that would change the mathematics of any family in a way that is not supported.
void rejectUnsupported(const Config &config);
/// Reads the keys that all families spell alike. That leaves the activation and RoPE.
DecoderSpec readDecoder(const Config &config, const Defaults &defaults);

/// Whether a layer has a sliding window. Unless they are listed, all do but every `period`th.
bool slides(const Config &config, int64_t layers, int64_t period, int64_t index);

/// A layer that normalises before each branch.
Value preNormLayer(const Scope &layer, const DecoderSpec &spec, Value x);

using Layer = llvm::function_ref<Value(const Scope &layer, int64_t index, Value x)>;

/// Where a checkpoint has the embedding, the layers and the last norm.
Scope bodyOf(const Scope &root);

/// The embedding, the layers, the last norm and the head.
Output decoder(const Scope &root, const DecoderSpec &spec, Layer layer);

} // namespace rlxc::models
