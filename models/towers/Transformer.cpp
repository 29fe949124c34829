#include "models/towers/Transformer.h"

#include "runtime/support/Fail.h"

namespace rlxc::models {

constexpr int64_t kMaxPatchesPerSide = 256;

VitSpec readVit(const Config &config, const VitDefaults &defaults) {
  if (config.size("num_channels", kChannels, kMaxWidth) != kChannels)
    config.reject("num_channels", "only images of three channels are supported");
  const int64_t hidden = config.size("hidden_size", 768, kMaxWidth);
  const int64_t patch = config.size("patch_size", defaults.patch, kMaxPatch);
  const int64_t side = config.size("image_size", defaults.image, kMaxPatchesPerSide * patch, patch);
  if (side < patch)
    config.reject("patch_size", "it must not be more than image_size");
  VitSpec spec{.hidden = hidden,
               .layers = config.size("num_hidden_layers", defaults.layers, kMaxLayers),
               .patch = patch,
               .image = {side, side},
               .epsilon = config.number("layer_norm_eps", defaults.epsilon, /*least=*/0),
               .mlp = {config.size("intermediate_size", defaults.intermediate, kMaxWidth),
                       readActivation(config, "hidden_act", defaults.activation)},
               .attention = readHeads(config, hidden, defaults.heads)};
  spec.attention.bias = true;
  return spec;
}

void setImageSize(VitSpec &spec, std::optional<ImageSize> processed) {
  spec.image = processed.value_or(spec.image);
  for (const int64_t count : {spec.patchRows(), spec.patchColumns()})
    if (count < 1 || count > kMaxPatchesPerSide)
      rlx::fail("the processor's config makes images of {} by {} pixels, but each side must hold "
                "from 1 to {} patches of {}",
                spec.image.width, spec.image.height, kMaxPatchesPerSide, spec.patch);
}

void matchImageSize(VitSpec &spec, const Config &config, std::optional<ImageSize> processed) {
  const int64_t side = spec.patchRows();
  spec.image = processed.value_or(spec.image);
  if (spec.patchRows() != side || spec.patchColumns() != side)
    config.reject("image_size",
                  fmt::format("the processor's config makes images of {} by {} pixels. Check that "
                              "it belongs to this model",
                              spec.image.width, spec.image.height));
}

Value embedPatches(const Scope &convolution, const VitSpec &spec) {
  const int64_t numbers = kChannels * spec.patch * spec.patch;
  const Value weight = convolution.tensor(
      "weight", {spec.hidden, kChannels, spec.patch, spec.patch}, {spec.hidden, numbers});
  const Value patches = matmul(convolution.graph().input(numbers), weight);
  return patches + convolution.tensor("bias", {spec.hidden});
}

static Value vitAttention(const Scope &layer, const VitSpec &vit, const LayerNames &names,
                          Value x) {
  const AttentionSpec &spec = vit.attention;
  const bool turns = !spec.frequencies.empty();
  const auto project = [&](std::string_view name, bool paired) {
    const auto tensor = [&](std::string_view kind, Shape shape) {
      const Value stored = (layer / name).tensor(kind, shape);
      return paired ? swapInHeads(stored, spec.heads, spec.headSize / 2, 2) : stored;
    };
    const Value projected = matmul(x, tensor("weight", {vit.hidden, vit.hidden}));
    return spec.bias ? projected + tensor("bias", {vit.hidden}) : projected;
  };
  Value queries = project(names.projections[0], turns) * spec.queryScale;
  Value keys = project(names.projections[1], turns);
  const Value values = project(names.projections[2], false);
  if (turns) {
    queries = rope(queries, spec.frequencies, spec.headSize, /*grid=*/true);
    keys = rope(keys, spec.frequencies, spec.headSize, /*grid=*/true);
  }
  const Value mixed = attend(queries, cache(keys, values, spec), spec);
  return linear(layer / names.projections[3], mixed, vit.hidden, /*bias=*/true);
}

Value vitMlp(const Scope &layer, const VitSpec &spec, const LayerNames &names, Value x) {
  const int64_t width = spec.mlp.width;
  const int64_t pieces = spec.gated ? 2 : 1;
  const auto piece = [&](int64_t index) {
    const Scope up = layer / names.up;
    const Value projected = matmul(x, up.tensor("weight", {pieces * width, spec.hidden},
                                                {width, spec.hidden}, index * width * spec.hidden));
    return projected + up.tensor("bias", {pieces * width}, {width}, index * width);
  };
  Value inner = activate(spec.mlp.activation, piece(0));
  if (spec.gated)
    inner = inner * piece(1);
  return linear(layer / names.down, inner, spec.hidden, /*bias=*/true);
}

Value vitLayers(const Scope &layers, const VitSpec &spec, const LayerNames &names, Value x) {
  for (int64_t index = 0; index < spec.layers; ++index) {
    const Scope layer = layers / index;
    for (const auto &[branch, norm, scale] :
         llvm::zip(std::array{&vitAttention, &vitMlp}, names.norms, names.scales)) {
      const Value change = branch(layer, spec, names, layerNorm(layer / norm, x, spec.epsilon));
      x = x + (scale.empty() ? change : change * layer.tensor(scale, {spec.hidden}));
    }
  }
  return x;
}

Value meanOfRows(Value x, const VitSpec &spec) {
  // Where all scores are equal, attention is the mean.
  const Value zeros = broadcast(x.graph->filled(spec.hidden, 0));
  return attend(zeros, cache(zeros, x, spec.attention), spec.attention);
}

int64_t readLabelCount(const Config &config) {
  const int64_t named = std::ssize(config.child("id2label").keys());
  return config.size("num_labels", named > 0 ? named : 2, kMaxWidth);
}

Output vitOutput(Value result, const VitSpec &spec, hir::EncoderInterface encoder) {
  encoder.patch = spec.patch;
  encoder.height = spec.image.height;
  encoder.width = spec.image.width;
  return {result, {.context = spec.patches() + encoder.classRow, .encoder = encoder}};
}

} // namespace rlxc::models
