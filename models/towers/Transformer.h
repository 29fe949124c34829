// The vision transformer that ViT, DINOv2, SigLIP and Llama 4 have in common.

#pragma once

#include "models/towers/Parts.h"

namespace rlxc::models {

/// What a config class of transformers has for the keys that a config omits.
struct VitDefaults {
  int64_t layers = 12;
  int64_t heads = 12;
  int64_t intermediate = 3072;
  int64_t image = 224;
  int64_t patch = 16;
  Activation activation = Activation::Gelu;
  double epsilon = 1e-6;
};

struct VitSpec {
  int64_t hidden;
  int64_t layers;
  int64_t patch;
  ImageSize image;
  double epsilon;
  MlpSpec mlp;
  /// With `frequencies`, neighbouring numbers of a head turn together.
  AttentionSpec attention;
  /// Whether the MLP's first matrix holds a gate, and then what that is multiplied by.
  bool gated = false;

  int64_t patchRows() const { return image.height / patch; }
  int64_t patchColumns() const { return image.width / patch; }
  int64_t patches() const { return patchRows() * patchColumns(); }
};

/// Where a layer keeps its tensors. Each pair is for attention, and then for the MLP.
struct LayerNames {
  std::string_view norms[2];
  /// Of queries, keys, values and the output.
  std::string_view projections[4];
  std::string_view up = "mlp.fc1";
  std::string_view down = "mlp.fc2";
  /// The vectors that multiply the two branches, if there are any.
  std::string_view scales[2];
};

/// The spec for images of the config's own size.
VitSpec readVit(const Config &config, const VitDefaults &defaults);
/// Makes a spec take the processor's images.
void setImageSize(VitSpec &spec, std::optional<ImageSize> processed);
/// The same for a model whose positions cannot stretch, so that its patches must stay the same.
void matchImageSize(VitSpec &spec, const Config &config, std::optional<ImageSize> processed);

/// A convolution whose stride is its size.
Value embedPatches(const Scope &convolution, const VitSpec &spec);
Value vitMlp(const Scope &layer, const VitSpec &spec, const LayerNames &names, Value x);
Value vitLayers(const Scope &layers, const VitSpec &spec, const LayerNames &names, Value x);
/// The mean of all rows of an image, as each of them.
Value meanOfRows(Value x, const VitSpec &spec);
int64_t readLabelCount(const Config &config);

/// An encoder of the spec's images. `encoder` says the rest.
Output vitOutput(Value result, const VitSpec &spec, hir::EncoderInterface encoder);

} // namespace rlxc::models
