// Llama, and the models that are published as one, such as SmolLM2.

#include "models/Decoder.h"
#include "models/Rope.h"

namespace rlxc::models {

Output llama(const Scope &root, const Config &config) {
  DecoderSpec spec = readDecoder(config, {.vocabulary = 32'000,
                                          .hidden = 4096,
                                          .intermediate = 11'008,
                                          .layers = 32,
                                          .heads = 32,
                                          .context = 2048,
                                          .tied = false});
  spec.mlp.activation = readActivation(config, "hidden_act", Activation::Silu);
  spec.mlp.bias = config.flag("mlp_bias", false);
  spec.attention.frequencies = ropeFrequencies(config, spec.attention.headSize, spec.context);
  return decoder(root, spec, [&](const Scope &layer, int64_t, Value x) {
    return preNormLayer(layer, spec, x);
  });
}

} // namespace rlxc::models
