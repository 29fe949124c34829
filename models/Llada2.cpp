// LLaDA2: a mixture of experts that fills in a block of tokens at a time.

#include "models/Decoder.h"
#include "models/Rope.h"

namespace rlxc::models {
namespace {

struct MixtureSpec {
  int64_t experts;
  int64_t chosen;
  int64_t groups;
  int64_t keptGroups;
  int64_t shared;
  double scale;
  MlpSpec mlp;
};

MixtureSpec readMixture(const Config &config, Activation activation) {
  if (config.isSet("score_function"))
    config.choice<bool>("score_function", {{"sigmoid", true}});
  if (!config.flag("norm_topk_prob", true))
    config.reject("norm_topk_prob", "this model always normalises its experts' shares");

  MixtureSpec spec{.experts = config.size("num_experts", 16, kMaxExperts),
                   .groups = config.size("n_group", 8, kMaxExperts),
                   .shared = config.count("num_shared_experts", 0, kMaxExperts),
                   .scale = config.number("routed_scaling_factor", 2.5),
                   .mlp = {config.size("moe_intermediate_size", {}, kMaxWidth), activation}};
  if (spec.experts % spec.groups != 0 || spec.experts < 2 * spec.groups)
    config.reject("n_group", "it must split num_experts into equal groups of two or more");
  spec.keptGroups = config.size("topk_group", std::min<int64_t>(4, spec.groups), spec.groups);
  spec.chosen = config.size("num_experts_per_tok", 2, spec.experts / spec.groups * spec.keptGroups);
  return spec;
}

Value attention(const Scope &scope, Value x, const AttentionSpec &spec, bool outputBias) {
  const int64_t queryWidth = spec.heads * spec.headSize;
  const int64_t keyWidth = spec.kvHeads * spec.headSize;
  const Value all = linear(scope / "query_key_value", x, queryWidth + 2 * keyWidth, spec.bias);
  const Value queries =
      position(scope / "query_layernorm", slice(all, 0, queryWidth), spec) * spec.queryScale;
  const Value keys = position(scope / "key_layernorm", slice(all, queryWidth, keyWidth), spec);
  const Value values = slice(all, queryWidth + keyWidth, keyWidth);
  const Value mixed = attend(queries, cache(keys, values, spec), spec);
  return linear(scope / "dense", mixed, x.width(), outputBias);
}

Value mixture(const Scope &scope, Value x, const MixtureSpec &spec) {
  Graph &graph = scope.graph();
  const Value scores = activate(Activation::Sigmoid, linear(scope / "gate", x, spec.experts));
  const Value bias = scope.tensor("gate.expert_bias", {spec.experts});
  const Value routes = graph.add<hir::RouteOp>(
      graph.rowTensor(2 * spec.chosen), scores.ir, bias.ir,
      graph.filled(spec.experts, spec.scale).ir,
      spec.chosen > 1 ? hir::Shares::Normalized : hir::Shares::Plain, spec.groups, spec.keptGroups);

  const auto ofAll = [&](std::string_view name, Shape shape) {
    std::vector<Value> parts(spec.experts);
    for (int64_t expert = 0; expert < spec.experts; ++expert)
      parts[expert] = (scope / "experts" / expert / name).tensor("weight", shape);
    return stack(parts);
  };
  const ExpertWeights weights{spec.experts, ofAll("gate_proj", {spec.mlp.width, x.width()}),
                              ofAll("up_proj", {spec.mlp.width, x.width()}),
                              ofAll("down_proj", {x.width(), spec.mlp.width})};
  if (spec.shared == 0)
    return mixExperts(x, routes, weights, spec.mlp.activation);
  const Value shared =
      gatedMlp(scope / "shared_experts", x, {spec.shared * spec.mlp.width, spec.mlp.activation});
  return mixExperts(x, routes, weights, spec.mlp.activation) + shared;
}

} // namespace

/// The original code has no use for `sliding_window`.
Output llada2(const Scope &root, const Config &config) {
  for (const std::string_view key : {"norm_head", "norm_softmax", "use_sliding_window"})
    if (config.flag(key, false))
      config.reject(key, "that is not supported");
  DecoderSpec spec = readDecoder(config, {.vocabulary = 30'592,
                                          .hidden = 1024,
                                          .intermediate = 4096,
                                          .layers = 24,
                                          .heads = 16,
                                          .context = 16'384,
                                          .tied = false});
  spec.embeddingName = "word_embeddings";
  spec.norm.epsilon = config.number("rms_norm_eps", 1e-5, /*least=*/0);
  spec.mlp.activation = readActivation(config, "hidden_act", Activation::Silu);
  spec.attention.bias = config.flag("use_qkv_bias", false);
  spec.attention.lookAhead = true;
  spec.attention.frequencies =
      ropeFrequencies(config, spec.attention.headSize, spec.context, /*defaultPart=*/0.5);
  if (config.flag("use_qk_norm", true))
    spec.attention.headNorm = spec.norm;
  const bool outputBias = config.flag("use_bias", true);
  const int64_t denseLayers = config.count("first_k_dense_replace", 0, kMaxLayers);
  const MixtureSpec experts = readMixture(config, spec.mlp.activation);

  Output output = decoder(root, spec, [&](const Scope &layer, int64_t index, Value x) {
    const Value first = rmsNorm(layer / "input_layernorm", x, spec.norm);
    x = x + attention(layer / "attention", first, spec.attention, outputBias);
    const Value second = rmsNorm(layer / "post_attention_layernorm", x, spec.norm);
    return x + (index < denseLayers ? gatedMlp(layer / "mlp", second, spec.mlp)
                                    : mixture(layer / "mlp", second, experts));
  });
  output.interface.diffusion = true;
  return output;
}

} // namespace rlxc::models
