// What the towers of Gemma 4 have in common.

#pragma once

#include "models/towers/Parts.h"

namespace rlxc::models {

/// A linear layer whose input and output may be clamped to bounds that the checkpoint holds.
class ClippedLinear {
public:
  /// Clamps the input at once. Making all that share an input before applying any lets one kernel
  /// do that for them all.
  ClippedLinear(Scope scope, Value x, bool clipped)
      : scope_(std::move(scope)), clipped_(clipped), input_(clip(x, "input")) {}

  Value weight(int64_t width) const {
    return scope_.tensor("linear.weight", {width, input_.width()});
  }
  Value apply(int64_t width) const { return applyWith(weight(width)); }
  Value applyWith(Value weight) const { return clip(matmul(input_, weight), "output"); }
  /// The first (0) or second (1) half of the output.
  Value applyHalf(int64_t half, int64_t width) const {
    const int64_t depth = input_.width();
    return applyWith(
        scope_.tensor("linear.weight", {2 * width, depth}, {width, depth}, half * width * depth));
  }

private:
  Value clip(Value x, const std::string &end) const {
    if (!clipped_)
      return x;
    const Value least = scope_.tensor(end + "_min", {});
    return clamp(x, least, scope_.tensor(end + "_max", {}));
  }

  Scope scope_;
  bool clipped_;
  Value input_;
};

/// The config under `key`, without which the model has no such tower.
inline Config towerConfig(const Config &config, std::string_view key) {
  if (!config.isSet(key))
    config.reject(key, "that part of the model cannot be built without it");
  return config.child(key);
}

/// The checkpoint's module of that name, known by one of its tensors.
inline Scope moduleOf(const Scope &root, std::string_view name, std::string_view tensor) {
  return firstWith({root / "model" / name, root / name}, {tensor});
}

/// Projects a tower's rows into the language model, with the module `name`.
inline Value embedMedia(const Scope &root, std::string_view name, const Config &config,
                        double epsilon, Value x) {
  const int64_t width = config.child("text_config").size("hidden_size", 2304, kMaxWidth);
  const Value weight = moduleOf(root, name, "embedding_projection.weight")
                           .tensor("embedding_projection.weight", {width, x.width()});
  return matmul(rmsNorm(x, x.graph->filled(x.width(), 1), epsilon), weight);
}

inline double readEpsilon(const Config &tower) {
  return tower.number("rms_norm_eps", 1e-6, /*least=*/0);
}

} // namespace rlxc::models
