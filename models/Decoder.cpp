#include "models/Decoder.h"

#include <cmath>

namespace rlxc::models {

void rejectUnsupported(const Config &config) {
  if (config.isSet("quantization_config"))
    config.reject("quantization_config",
                  "quantised checkpoints are not supported. Use one in f32, f16 or bf16");
  if (!config.flag("is_causal", true))
    config.reject("is_causal", "only causal attention is supported");
}

static void rejectVariedLayers(const Config &config) {
  if (config.flag("use_bidirectional_attention", false))
    config.reject("use_bidirectional_attention", "only causal attention is supported");
  if (!config.child("per_layer_config").empty())
    config.reject("per_layer_config", "this model's layers must all have the same sizes");
}

static AttentionSpec readAttention(const Config &config, const Defaults &defaults, int64_t hidden) {
  AttentionSpec spec;
  spec.heads = config.size("num_attention_heads", defaults.heads, kMaxHeads);
  spec.kvHeads = defaults.kvHeads || config.isSet("num_key_value_heads")
                     ? config.size("num_key_value_heads", defaults.kvHeads, kMaxHeads)
                     : spec.heads;
  if (spec.heads % spec.kvHeads != 0)
    config.reject("num_key_value_heads",
                  "it must divide num_attention_heads, which is " + std::to_string(spec.heads));

  if (defaults.headSize || config.isSet("head_dim")) {
    spec.headSize = config.size("head_dim", defaults.headSize, kMaxHeadSize);
    if (spec.headSize % 2 != 0)
      config.reject("head_dim", "RoPE needs an even number");
  } else {
    spec.headSize = hidden / spec.heads;
    if (hidden % (2 * spec.heads) != 0 || spec.headSize > kMaxHeadSize)
      config.reject("num_attention_heads", "without head_dim it must split hidden_size, which is " +
                                               std::to_string(hidden) +
                                               ", into heads of an even size up to " +
                                               std::to_string(kMaxHeadSize));
  }
  spec.bias = config.flag("attention_bias", false);
  spec.queryScale = 1 / std::sqrt(spec.headSize);
  return spec;
}

DecoderSpec readDecoder(const Config &config, const Defaults &defaults) {
  rejectUnsupported(config);
  if (!defaults.variesLayers)
    rejectVariedLayers(config);
  const int64_t hidden = config.size("hidden_size", defaults.hidden, kMaxWidth);
  return {.vocabulary = config.size("vocab_size", defaults.vocabulary, kMaxWidth),
          .hidden = hidden,
          .layers = config.size("num_hidden_layers", defaults.layers, kMaxLayers),
          .context = config.size("max_position_embeddings", defaults.context, kMaxPositions),
          .tied = config.flag("tie_word_embeddings", defaults.tied),
          .norm = {.epsilon = config.number("rms_norm_eps", 1e-6, /*least=*/0)},
          .mlp = {.width = config.size("intermediate_size", defaults.intermediate, kMaxWidth)},
          .attention = readAttention(config, defaults, hidden)};
}

bool slides(const Config &config, int64_t layers, int64_t period, int64_t index) {
  if (!config.isSet("layer_types"))
    return (index + 1) % period != 0;
  const std::vector<std::string> types = config.texts("layer_types");
  if (std::ssize(types) != layers)
    config.reject("layer_types", "it must list " + std::to_string(layers) + " layers");
  if (types[index] != "sliding_attention" && types[index] != "full_attention")
    config.reject("layer_types", "only sliding_attention and full_attention are supported, not " +
                                     types[index].substr(0, 60));
  return types[index] == "sliding_attention";
}

Value preNormLayer(const Scope &layer, const DecoderSpec &spec, Value x) {
  const auto norm = [&](std::string_view name, Value v) {
    return rmsNorm(layer / name, v, spec.norm);
  };
  x = x + selfAttention(layer / "self_attn", norm("input_layernorm", x), spec.attention);
  return x + gatedMlp(layer / "mlp", norm("post_attention_layernorm", x), spec.mlp);
}

Scope bodyOf(const Scope &root) {
  // Beside a vision tower, transformers 4 and 5 nest the text model in opposite ways. A model that
  // was saved without its head has no prefix.
  return firstWith(
      {root / "model", root / "language_model.model", root / "model.language_model", root},
      {"embed_tokens.weight", "norm.weight"});
}

Output decoder(const Scope &root, const DecoderSpec &spec, Layer layer) {
  const Scope body = bodyOf(root);
  Scope table = body / spec.embeddingName;
  Scope head = firstWith({root / "lm_head", root / "language_model.lm_head"}, {"weight"});
  // As in transformers, tying only fills a gap: a checkpoint with both tensors keeps both.
  if (spec.tied && !head.has("weight"))
    head = table;
  else if (spec.tied && !table.has("weight"))
    table = head;

  Value x = embedding(table.tensor("weight", {spec.vocabulary, spec.hidden}));
  if (spec.scaleEmbedding)
    x = x * std::sqrt(spec.hidden);
  x = splice(root.graph().input(spec.hidden), x);
  for (int64_t i = 0; i < spec.layers; ++i)
    x = layer(body / "layers" / i, i, x);
  const Value logits = linear(head, rmsNorm(body / "norm", x, spec.norm), spec.vocabulary);
  return {spec.logitSoftcap ? softcap(logits, *spec.logitSoftcap) : logits,
          {.context = spec.context}};
}

} // namespace rlxc::models
