// ViT and DINOv2, which gather an image in a class row.

#include "models/towers/Transformer.h"

#include <cmath>

namespace rlxc::models {
namespace {

constexpr LayerNames kPublishedVit = {
    .norms = {"layernorm_before", "layernorm_after"},
    .projections = {"attention.attention.query", "attention.attention.key",
                    "attention.attention.value", "attention.output.dense"},
    .up = "intermediate.dense",
    .down = "output.dense"};

/// As transformers 5 has them in memory.
constexpr LayerNames kRenamedVit = {.norms = {"layernorm_before", "layernorm_after"},
                                    .projections = {"attention.q_proj", "attention.k_proj",
                                                    "attention.v_proj", "attention.o_proj"}};

/// The matrix [to, from] of PyTorch's bicubic resampling, without antialiasing or aligned corners.
std::vector<float> bicubic(int64_t from, int64_t to) {
  constexpr double kSlope = -0.75;
  const double step = static_cast<double>(from) / static_cast<double>(to);
  std::vector<float> matrix(to * from);
  for (int64_t row = 0; row < to; ++row) {
    const double centre = step * (static_cast<double>(row) + 0.5) - 0.5;
    const auto before = static_cast<int64_t>(std::floor(centre));
    for (int64_t tap = before - 1; tap <= before + 2; ++tap) {
      const double d = std::abs(static_cast<double>(tap) - centre);
      const double weight = d <= 1 ? ((kSlope + 2) * d - (kSlope + 3)) * d * d + 1
                                   : (((d - 5) * d + 8) * d - 4) * kSlope;
      matrix[row * from + std::clamp<int64_t>(tap, 0, from - 1)] += static_cast<float>(weight);
    }
  }
  return matrix;
}

/// Resamples a table for `side` by `side` patches to those of the spec.
Value stretch(Value table, int64_t side, const VitSpec &spec) {
  // From [lines, side, hidden] to [size, lines, hidden].
  const auto resample = [&](Value grid, int64_t lines, int64_t size) {
    const Value runs =
        permute(grid, {lines, side, spec.hidden}, {0, 2, 1}, {lines * spec.hidden, side});
    return product(table.graph->literal({size, side}, bicubic(side, size)), runs);
  };
  const Value columns = resample(table, side, spec.patchColumns());
  return reshape(resample(columns, spec.patchColumns(), spec.patchRows()),
                 {spec.patches(), spec.hidden});
}

/// The checkpoint has the class row's position first, and then those of `side` by `side` patches.
Value embed(const Scope &scope, const VitSpec &spec, int64_t side) {
  const int64_t hidden = spec.hidden;
  const auto positions = [&](int64_t first, int64_t count) {
    return scope.tensor("position_embeddings", {1, side * side + 1, hidden}, {count, hidden},
                        first * hidden);
  };
  Value table = positions(1, side * side);
  if (spec.patchRows() != side || spec.patchColumns() != side)
    table = stretch(table, side, spec);
  const Value patches = embedPatches(scope / "patch_embeddings.projection", spec);
  const Value x = splice(patches, broadcast(scope.tensor("cls_token", {1, 1, hidden}, {hidden})));
  return x + embedding(stack({table, positions(0, 1)}));
}

Value pooler(const Scope &scope, const Config &config, Value x) {
  const bool isTanh = !config.contains("pooler_act") || config.text("pooler_act") == "tanh";
  const int64_t width = config.count("pooler_output_size", 0, kMaxWidth);
  return activate(isTanh ? Activation::Tanh : readActivation(config, "pooler_act", {}),
                  linear(scope / "dense", x, width > 0 ? width : x.width(), /*bias=*/true));
}

/// DINOv2's classifier reads the class row and the mean of the patches, side by side.
Value classifyWithMean(const Scope &scope, const VitSpec &spec, int64_t labels, Value x) {
  const Value patches = splice(x, broadcast(x.graph->filled(spec.hidden, 0)));
  const Value mean = meanOfRows(patches, spec) * (1 + 1 / static_cast<double>(spec.patches()));
  const Value halves = swapInHeads(
      scope.tensor("weight", {labels, 2 * spec.hidden}, {2 * labels, spec.hidden}), 1, labels, 2);
  const Value ofClass = slice(matmul(x, halves), 0, labels);
  const Value scores = ofClass + slice(matmul(mean, halves), labels, labels);
  return scores + scope.tensor("bias", {labels});
}

} // namespace

Output vit(const Scope &root, const Config &config, std::optional<ImageSize> processed) {
  VitSpec spec = readVit(config, {.epsilon = 1e-12});
  spec.attention.bias = config.flag("qkv_bias", true);
  matchImageSize(spec, config, processed);

  const Scope body = firstWith({root / "vit", root}, {"embeddings.cls_token"});
  Value x = embed(body / "embeddings", spec, spec.patchRows());
  x = body.has("layers.0.layernorm_before.weight")
          ? vitLayers(body / "layers", spec, kRenamedVit, x)
          : vitLayers(body / "encoder.layer", spec, kPublishedVit, x);
  x = layerNorm(body / "layernorm", x, spec.epsilon);
  if (root.has("classifier.weight"))
    x = linear(root / "classifier", x, readLabelCount(config), /*bias=*/true);
  else if (body.has("pooler.dense.weight"))
    x = pooler(body / "pooler", config, x);
  return vitOutput(x, spec, {.pooled = true, .classRow = true});
}

Output dinov2(const Scope &root, const Config &config, std::optional<ImageSize> processed) {
  VitSpec spec = readVit(config, {.patch = 14});
  spec.attention.bias = config.flag("qkv_bias", true);
  const int64_t side = spec.patchRows();
  setImageSize(spec, processed);

  const double width = static_cast<double>(spec.hidden) * config.number("mlp_ratio", 4);
  if (width < 2 || width > kMaxWidth)
    config.reject("mlp_ratio", "the MLP must be from 2 to " + std::to_string(kMaxWidth) + " wide");
  spec.mlp.width = static_cast<int64_t>(width);
  LayerNames names = {.norms = {"norm1", "norm2"},
                      .scales = {"layer_scale1.lambda1", "layer_scale2.lambda1"}};
  llvm::copy(kPublishedVit.projections, names.projections);
  if (config.flag("use_swiglu_ffn", false)) {
    spec.gated = true;
    spec.mlp = {(spec.mlp.width * 2 / 3 + 7) / 8 * 8, Activation::Silu};
    names.up = "mlp.weights_in";
    names.down = "mlp.weights_out";
  }

  const Scope body = firstWith({root, root / "dinov2"}, {"embeddings.cls_token"});
  Value x = vitLayers(body / "encoder.layer", spec, names, embed(body / "embeddings", spec, side));
  x = layerNorm(body / "layernorm", x, spec.epsilon);
  if (root.has("classifier.weight"))
    x = classifyWithMean(root / "classifier", spec, readLabelCount(config), x);
  return vitOutput(x, spec, {.pooled = true, .classRow = true});
}

} // namespace rlxc::models
