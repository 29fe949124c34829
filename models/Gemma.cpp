// Gemma 1, 2 and 3.

#include "models/Decoder.h"
#include "models/Rope.h"

#include <cmath>

namespace rlxc::models {
namespace {

constexpr Defaults kGemma1 = {.vocabulary = 256'000,
                              .hidden = 3072,
                              .intermediate = 24'576,
                              .layers = 28,
                              .heads = 16,
                              .kvHeads = 16,
                              .headSize = 256,
                              .context = 8192,
                              .tied = true};

constexpr Defaults kGemma2 = {.vocabulary = 256'000,
                              .hidden = 2304,
                              .intermediate = 9216,
                              .layers = 26,
                              .heads = 8,
                              .kvHeads = 4,
                              .headSize = 256,
                              .context = 8192,
                              .tied = true};

constexpr Defaults kGemma3 = {.vocabulary = 262'208,
                              .hidden = 2304,
                              .intermediate = 9216,
                              .layers = 26,
                              .heads = 8,
                              .kvHeads = 4,
                              .headSize = 256,
                              .context = 131'072,
                              .tied = true};

DecoderSpec readGemma(const Config &config, const Defaults &defaults) {
  DecoderSpec spec = readDecoder(config, defaults);
  spec.scaleEmbedding = true;
  spec.norm.addOne = true;
  return spec;
}

DecoderSpec readGemma2Or3(const Config &config, const Defaults &defaults) {
  DecoderSpec spec = readGemma(config, defaults);
  spec.mlp.activation = readActivation(config, "hidden_activation", Activation::GeluTanh);
  spec.attention.queryScale = 1 / std::sqrt(config.number("query_pre_attn_scalar", 256));
  return spec;
}

int64_t readWindow(const Config &config) {
  return config.size("sliding_window", 4096, kMaxPositions);
}

/// Gemma 2 and 3 normalise before and after each branch.
Value gemmaLayer(const Scope &layer, const DecoderSpec &spec, const AttentionSpec &attention,
                 Value x) {
  const auto norm = [&](std::string_view name, Value v) {
    return rmsNorm(layer / name, v, spec.norm);
  };

  const Value mixed = selfAttention(layer / "self_attn", norm("input_layernorm", x), attention);
  x = x + norm("post_attention_layernorm", mixed);

  const Value fed = gatedMlp(layer / "mlp", norm("pre_feedforward_layernorm", x), spec.mlp);
  return x + norm("post_feedforward_layernorm", fed);
}

/// Gemma 3 has no use for `attn_logit_softcapping`, in transformers either: it normalises heads.
Output gemma3Decoder(const Scope &root, const Config &config, const DecoderSpec &spec) {
  const Config rope = config.child("rope_parameters");
  for (const std::string &key : rope.keys())
    if (key != "full_attention" && key != "sliding_attention")
      config.reject("rope_parameters", "it may hold only full_attention and sliding_attention");
  const RopeSource global = {
      {config.child("rope_scaling"), rope.child("full_attention")}, "rope_theta", 1'000'000};
  const RopeSource local = {{rope.child("sliding_attention")}, "rope_local_base_freq", 10'000};
  const int64_t period =
      config.isSet("layer_types") ? 1 : config.size("sliding_window_pattern", 6, kMaxPositions);

  return decoder(root, spec, [&](const Scope &layer, int64_t index, Value x) {
    AttentionSpec attention = spec.attention;
    attention.headNorm = spec.norm;
    if (slides(config, spec.layers, period, index))
      attention.window = readWindow(config);
    attention.frequencies = ropeFrequencies(config, attention.window ? local : global,
                                            attention.headSize, spec.context);
    return gemmaLayer(layer, spec, attention, x);
  });
}

} // namespace

Output gemma1(const Scope &root, const Config &config) {
  DecoderSpec spec = readGemma(config, kGemma1);
  // The published configs say "gelu", but the models were trained with its tanh form.
  // Transformers 4 added a second key to put that right.
  const auto *key = config.isSet("hidden_activation") ? "hidden_activation" : "hidden_act";
  spec.mlp.activation = config.isSet(key) && config.text(key) == "gelu"
                            ? Activation::GeluTanh
                            : readActivation(config, key, Activation::GeluTanh);
  spec.attention.frequencies = ropeFrequencies(config, spec.attention.headSize, spec.context);
  return decoder(root, spec, [&](const Scope &layer, int64_t, Value x) {
    return preNormLayer(layer, spec, x);
  });
}

Output gemma2(const Scope &root, const Config &config) {
  DecoderSpec spec = readGemma2Or3(config, kGemma2);
  spec.logitSoftcap = config.numberOrNull("final_logit_softcapping", 30);
  spec.attention.softcap = config.numberOrNull("attn_logit_softcapping", 50);
  spec.attention.frequencies = ropeFrequencies(config, spec.attention.headSize, spec.context);
  return decoder(root, spec, [&](const Scope &layer, int64_t index, Value x) {
    AttentionSpec attention = spec.attention;
    if (slides(config, spec.layers, /*period=*/2, index))
      attention.window = readWindow(config);
    return gemmaLayer(layer, spec, attention, x);
  });
}

Output gemma3Text(const Scope &root, const Config &config) {
  DecoderSpec spec = readGemma2Or3(config, kGemma3);
  spec.logitSoftcap = config.numberOrNull("final_logit_softcapping", std::nullopt);
  return gemma3Decoder(root, config, spec);
}

Output gemma3(const Scope &root, const Config &config) {
  rejectUnsupported(config);
  const Config text = config.child("text_config");
  DecoderSpec spec = readGemma2Or3(text, kGemma3);
  // In transformers the head belongs to the outer model, which does not cap its logits.
  spec.tied = config.flag("tie_word_embeddings", true);
  spec.attention.lookAhead = true;
  return gemma3Decoder(root, text, spec);
}

} // namespace rlxc::models
