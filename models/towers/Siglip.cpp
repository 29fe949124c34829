// SigLIP's image encoder, alone and as the tower of Gemma 3.

#include "models/towers/Transformer.h"

#include <cmath>

namespace rlxc::models {
namespace {

constexpr LayerNames kNames = {.norms = {"layer_norm1", "layer_norm2"},
                               .projections = {"self_attn.q_proj", "self_attn.k_proj",
                                               "self_attn.v_proj", "self_attn.out_proj"}};

VitSpec readSiglip(const Config &config, std::optional<ImageSize> processed) {
  VitSpec spec = readVit(config, {.activation = Activation::GeluTanh});
  matchImageSize(spec, config, processed);
  return spec;
}

/// Published checkpoints have the encoder one level deeper than transformers 5 saves it.
Scope bodyIn(const Scope &scope) {
  return firstWith({scope / "vision_model", scope}, {"post_layernorm.weight"});
}

Value encodePatches(const Scope &body, const VitSpec &spec) {
  const Value patches = embedPatches(body / "embeddings.patch_embedding", spec);
  const Value table =
      body.tensor("embeddings.position_embedding.weight", {spec.patches(), spec.hidden});
  const Value x = vitLayers(body / "encoder.layers", spec, kNames, patches + embedding(table));
  return layerNorm(body / "post_layernorm", x, spec.epsilon);
}

/// One learned query, the probe, attends to all patches.
Value poolingHead(const Scope &head, const VitSpec &spec, Value x) {
  const int64_t hidden = spec.hidden;
  const auto project = [&](int64_t index, auto multiply, Value input) {
    const Value projected =
        multiply(input, head.tensor("attention.in_proj_weight", {3 * hidden, hidden},
                                    {hidden, hidden}, index * hidden * hidden));
    return projected +
           head.tensor("attention.in_proj_bias", {3 * hidden}, {hidden}, index * hidden);
  };
  const Value probe = project(0, product, head.tensor("probe", {1, 1, hidden}, {1, hidden}));
  const Value keys = project(1, matmul, x);
  const Value values = project(2, matmul, x);
  const Value queries = broadcast(reshape(probe * spec.attention.queryScale, {hidden}));
  const Value mixed = attend(queries, cache(keys, values, spec.attention), spec.attention);
  x = linear(head / "attention.out_proj", mixed, hidden, /*bias=*/true);
  return x + vitMlp(head, spec, kNames, layerNorm(head / "layernorm", x, spec.epsilon));
}

} // namespace

Output siglipVision(const Scope &root, const Config &config, std::optional<ImageSize> processed) {
  const VitSpec spec = readSiglip(config, processed);
  const Scope body = bodyIn(root);
  const Value x = encodePatches(body, spec);
  if (!config.flag("vision_use_head", true))
    return vitOutput(x, spec, {});
  return vitOutput(poolingHead(body / "head", spec, x), spec, {.pooled = true});
}

Output siglip(const Scope &root, const Config &config, std::optional<ImageSize> processed) {
  const Config vision = config.child("vision_config");
  if (!root.has("classifier.weight"))
    return siglipVision(root, vision, processed);
  const VitSpec spec = readSiglip(vision, processed);
  const Value mean = meanOfRows(encodePatches(bodyIn(root), spec), spec);
  const Value scores = linear(root / "classifier", mean, readLabelCount(config), /*bias=*/true);
  return vitOutput(scores, spec, {.pooled = true});
}

Output gemma3Vision(const Scope &root, const Config &config, std::optional<ImageSize> processed) {
  const VitSpec spec = readSiglip(config.child("vision_config"), processed);
  const int64_t tokens = config.size("mm_tokens_per_image", 256, kMaxWidth);
  const int64_t pool = spec.patchRows() / std::llround(std::sqrt(tokens));
  if (tokens * pool * pool != spec.patches() || spec.patchRows() % pool != 0 || pool > kMaxPool)
    config.reject("mm_tokens_per_image", "it must split the image's " +
                                             std::to_string(spec.patches()) +
                                             " patches into equal squares of up to " +
                                             std::to_string(kMaxPool) + " a side");
  const int64_t width = config.child("text_config").size("hidden_size", 2304, kMaxWidth);

  const Scope model =
      firstWith({root, root / "model"}, {"multi_modal_projector.mm_input_projection_weight"});
  const Scope projector = model / "multi_modal_projector";
  Value x = averageSquares(encodePatches(bodyIn(model / "vision_tower"), spec), pool);
  x = rmsNorm(projector / "mm_soft_emb_norm", x, {spec.epsilon, /*addOne=*/true});
  const Value weight = projector.tensor("mm_input_projection_weight", {spec.hidden, width});
  x = matmul(x, permute(weight, {spec.hidden, width}, {1, 0}, {width, spec.hidden}));
  return vitOutput(x, spec, {.pool = pool});
}

} // namespace rlxc::models
