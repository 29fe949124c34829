#include "models/Families.h"

namespace rlxc::models {

using hir::Activation;

Activation readActivation(const Config &config, std::string_view key, Activation fallback) {
  if (!config.contains(key))
    return fallback;
  return config.choice<Activation>(key, {{"silu", Activation::Silu},
                                         {"swish", Activation::Silu},
                                         {"gelu", Activation::Gelu},
                                         {"gelu_pytorch_tanh", Activation::GeluTanh},
                                         {"gelu_new", Activation::GeluTanh},
                                         {"gelu_fast", Activation::GeluTanh},
                                         {"relu", Activation::Relu}});
}

} // namespace rlxc::models
