// Llama 4's image tower, with its projector.

#include "models/towers/Transformer.h"

#include <cmath>

namespace rlxc::models {

constexpr LayerNames kNames = {.norms = {"input_layernorm", "post_attention_layernorm"},
                               .projections = {"self_attn.q_proj", "self_attn.k_proj",
                                               "self_attn.v_proj", "self_attn.o_proj"}};

/// The side of the squares of patches that the pixel shuffle joins.
static int64_t readShuffle(const Config &config, const VitSpec &spec) {
  const double side = 1 / config.number("pixel_shuffle_ratio", 0.5);
  const auto pool = static_cast<int64_t>(side);
  if (side != std::floor(side) || pool > kMaxPool || spec.patchRows() % pool != 0)
    config.reject("pixel_shuffle_ratio",
                  "its inverse must divide the " + std::to_string(spec.patchRows()) +
                      " patches of a side, and be at most " + std::to_string(kMaxPool));
  return pool;
}

Output llama4Vision(const Scope &root, const Config &config, std::optional<ImageSize> processed) {
  const Config vision = config.child("vision_config");
  VitSpec spec =
      readVit(vision, {.layers = 34, .heads = 16, .intermediate = 5632, .image = 448, .patch = 14});
  matchImageSize(spec, vision, processed);
  // Transformers has these whatever the config says.
  spec.epsilon = 1e-5;
  spec.mlp.activation = Activation::Gelu;
  // It counts places from 1 and puts the class row at 0. Ours are all one less, to the same effect.
  spec.attention.frequencies =
      gridFrequencies(vision, 10'000, spec.attention.headSize, "num_attention_heads");
  const int64_t pool = readShuffle(vision, spec);

  const Scope model = firstWith({root, root / "model"}, {"vision_model.class_embedding"});
  const Scope body = model / "vision_model";
  const Value pixels = root.graph().input(kChannels * spec.patch * spec.patch);
  Value x = linear(body / "patch_embedding.linear", pixels, spec.hidden);
  x = splice(x, broadcast(body.tensor("class_embedding", {spec.hidden})));
  x = x + embedding(body.tensor("positional_embedding_vlm", {spec.patches() + 1, spec.hidden}));
  x = layerNorm(body / "layernorm_pre", x, spec.epsilon);
  x = vitLayers(body / "model.layers", spec, kNames, x);
  x = joinSquares(layerNorm(body / "layernorm_post", x, spec.epsilon), pool);

  const auto adapt = [&](std::string_view name, std::string_view widthKey, Value v) {
    const int64_t width = vision.size(widthKey, 4096, kMaxWidth);
    return activate(Activation::Gelu, linear(body / "vision_adapter.mlp" / name, v, width));
  };
  x = adapt("fc2", "projector_output_dim", adapt("fc1", "projector_input_dim", x));
  x = linear(model / "multi_modal_projector.linear_1", x,
             config.child("text_config").size("hidden_size", 5120, kMaxWidth));
  return vitOutput(x, spec, {.pool = pool, .classRow = true});
}

} // namespace rlxc::models
