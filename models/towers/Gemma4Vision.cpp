// How Gemma 4 sees: through a tower or, in the unified kind, by projecting patches straight in.
// Both take images of any size.

#include "models/towers/Gemma4.h"

#include <cmath>

namespace rlxc::models {
namespace {

/// The processor's largest budget of rows for an image.
constexpr int64_t kMostTokens = 1120;

struct TowerSpec {
  NormSpec norm;
  MlpSpec mlp;
  AttentionSpec attention;
  bool clipped;
};

TowerSpec readTower(const Config &config) {
  AttentionSpec attention{.heads = config.size("num_attention_heads", 12, kMaxHeads),
                          .kvHeads = config.size("num_key_value_heads", 12, kMaxHeads),
                          .headSize = config.size("head_dim", 64, kMaxHeadSize),
                          .lookAhead = true};
  if (attention.heads % attention.kvHeads != 0)
    config.reject("num_key_value_heads", "it must divide num_attention_heads");
  attention.frequencies = gridFrequencies(config, 100, attention.headSize, "head_dim");
  return {.norm = {readEpsilon(config)},
          .mlp = {config.size("intermediate_size", 3072, kMaxWidth),
                  readActivation(config, "hidden_activation", Activation::GeluTanh)},
          .attention = attention,
          .clipped = config.flag("use_clipped_linears", false)};
}

/// The queries' norm holds their scale.
Value attention(const Scope &scope, const TowerSpec &tower, Value x) {
  const AttentionSpec &spec = tower.attention;
  const ClippedLinear toQueries(scope / "q_proj", x, tower.clipped);
  const ClippedLinear toKeys(scope / "k_proj", x, tower.clipped);
  const ClippedLinear toValues(scope / "v_proj", x, tower.clipped);
  // Each half of a head has RoPE of its own, so its quarters are x, x, y, y. `rope` has x, y, x, y.
  const auto project = [&](const ClippedLinear &projection, int64_t heads) {
    return projection.applyWith(swapInHeads(projection.weight(heads * spec.headSize), heads, 2, 2));
  };
  const auto place = [&](std::string_view norm, Value heads) {
    const Value gain = swapInHeads((scope / norm).tensor("weight", {spec.headSize}), 1, 2, 2);
    return rope(rmsNorm(heads, gain, tower.norm.epsilon), spec.frequencies, spec.headSize,
                /*grid=*/true);
  };
  Value queries = project(toQueries, spec.heads);
  Value keys = project(toKeys, spec.kvHeads);
  Value values = toValues.apply(spec.kvHeads * spec.headSize);
  queries = place("q_norm", queries);
  keys = place("k_norm", keys);
  values = rmsNorm(values, x.graph->filled(spec.headSize, 1), tower.norm.epsilon);
  const Value mixed = attend(queries, cache(keys, values, spec), spec);
  return ClippedLinear(scope / "o_proj", mixed, tower.clipped).apply(x.width());
}

Value mlp(const Scope &scope, const TowerSpec &tower, Value x) {
  const ClippedLinear gate(scope / "gate_proj", x, tower.clipped);
  const ClippedLinear up(scope / "up_proj", x, tower.clipped);
  const Value active = activate(tower.mlp.activation, gate.apply(tower.mlp.width));
  const Value inner = active * up.apply(tower.mlp.width);
  return ClippedLinear(scope / "down_proj", inner, tower.clipped).apply(x.width());
}

Value towerLayer(const Scope &layer, const TowerSpec &tower, Value x) {
  const auto norm = [&](std::string_view name, Value v) {
    return rmsNorm(layer / name, v, tower.norm);
  };
  const Value mixed = attention(layer / "self_attn", tower, norm("input_layernorm", x));
  x = x + norm("post_attention_layernorm", mixed);
  const Value fed = mlp(layer / "mlp", tower, norm("pre_feedforward_layernorm", x));
  return x + norm("post_feedforward_layernorm", fed);
}

/// Reads `patch_size` and `pooling_kernel_size`.
hir::EncoderInterface readPatches(const Config &config) {
  return {.patch = config.size("patch_size", 16, kMaxPatch),
          .pool = config.size("pooling_kernel_size", 3, kMaxPool),
          .channelsLast = true};
}

} // namespace

Output gemma4Vision(const Scope &root, const Config &config,
                    std::optional<ImageSize> /*processed*/) {
  const Config vision = towerConfig(config, "vision_config");
  const TowerSpec tower = readTower(vision);
  const hir::EncoderInterface encoder = readPatches(vision);
  const int64_t hidden = vision.size("hidden_size", 768, kMaxWidth);
  const int64_t layers = vision.size("num_hidden_layers", 16, kMaxLayers);
  const int64_t places = vision.size("position_embedding_size", 10'240, kMaxWidth);
  // No image is longer than one line of squares.
  const int64_t reached = std::min(places, kMostTokens * encoder.pool);

  const Scope body = moduleOf(root, "vision_tower", "patch_embedder.input_proj.weight");
  const Value pixels = root.graph().input(kChannels * encoder.patch * encoder.patch) * 2 + -1;
  Value x = linear(body / "patch_embedder.input_proj", pixels, hidden);
  for (const auto [axis, index] : {std::pair{0, hir::Index::X}, {1, hir::Index::Y}})
    x = x + embedding(body.tensor("patch_embedder.position_embedding_table", {2, places, hidden},
                                  {reached, hidden}, axis * places * hidden),
                      index);
  for (int64_t index = 0; index < layers; ++index)
    x = towerLayer(body / "encoder.layers" / index, tower, x);

  x = averageSquares(x, encoder.pool) * std::sqrt(hidden);
  if (vision.flag("standardize", false)) {
    x = x + body.tensor("std_bias", {hidden}) * -1;
    x = x * body.tensor("std_scale", {hidden});
  }
  return {embedMedia(root, "embed_vision", config, tower.norm.epsilon, x),
          {.context = std::min(kMostTokens * encoder.pool * encoder.pool, places * places),
           .encoder = encoder}};
}

Output unifiedVision(const Scope &root, const Config &config,
                     std::optional<ImageSize> /*processed*/) {
  constexpr double kEpsilon = 1e-5;
  const Config vision = towerConfig(config, "vision_config");
  const int64_t hidden = vision.size("mm_embed_dim", 3840, kMaxWidth);
  const int64_t places = vision.size("mm_posemb_size", 1120, kMaxWidth);
  // A square of patches goes in as one large patch.
  hir::EncoderInterface encoder = readPatches(vision);
  encoder.patch *= std::exchange(encoder.pool, 1);

  // Transformers 5 has other names in memory than the published ones.
  const Scope renamed = moduleOf(root, "embed_vision", "pos_embedding");
  const bool isRenamed = renamed.has("pos_embedding");
  const Scope body = isRenamed ? renamed : moduleOf(root, "vision_embedder", "pos_embedding");

  const Value table = body.tensor("pos_embedding", {places, 2, hidden}, {places, 2 * hidden});
  const Value across = slice(embedding(table, hir::Index::X), 0, hidden);
  const Value position = across + slice(embedding(table, hir::Index::Y), hidden, hidden);
  Value x = root.graph().input(kChannels * encoder.patch * encoder.patch);
  x = layerNorm(body / "patch_ln1", x, kEpsilon);
  x = linear(body / "patch_dense", x, hidden, /*bias=*/true);
  x = layerNorm(body / "pos_norm", layerNorm(body / "patch_ln2", x, kEpsilon) + position, kEpsilon);
  x = embedMedia(root, isRenamed ? "embed_vision.multimodal_embedder" : "embed_vision", config,
                 readEpsilon(vision), x);
  return {x, {.context = std::min(kMostTokens, places * places), .encoder = encoder}};
}

} // namespace rlxc::models
