// The language model of Gemma 4, in all its kinds.

#include "models/Decoder.h"
#include "models/Rope.h"

#include "llvm/ADT/StringExtras.h"

#include <cmath>
#include <map>

namespace rlxc::models {
namespace {

class Gemma4 {
public:
  Gemma4(const Scope &root, const Config &config, bool unified)
      : root_(root), config_(config),
        spec_(readDecoder(config, {.vocabulary = 262'144,
                                   .hidden = 2304,
                                   .intermediate = 9216,
                                   .layers = 30,
                                   .heads = 8,
                                   .kvHeads = 4,
                                   .headSize = 256,
                                   .context = unified ? 262'144 : 131'072,
                                   .tied = true,
                                   .variesLayers = true})),
        window_(config.size("sliding_window", unified ? 1024 : 512, kMaxPositions)),
        firstSharing_(spec_.layers - config.count("num_kv_shared_layers", 0, spec_.layers - 1)),
        perLayerWidth_(unified ? 0 : config.count("hidden_size_per_layer_input", 256, kMaxWidth)),
        hasExperts_(!unified && config.flag("enable_moe_block", false)) {
    spec_.scaleEmbedding = true;
    spec_.mlp.activation = readActivation(config, "hidden_activation", Activation::GeluTanh);
    spec_.logitSoftcap = config.numberOrNull("final_logit_softcapping", std::nullopt);
    spec_.attention.headNorm = spec_.norm;
    const char *ahead = "use_bidirectional_attention";
    seesAhead_ = config.isSet(ahead) ? config.choice<bool>(ahead, {{"vision", true}})
                                     : unified && !config.contains(ahead);
  }

  Output build(bool tied) {
    spec_.tied = tied;
    Output output = decoder(root_, spec_, [&](const Scope &scope, int64_t index, Value x) {
      if (index == 0 && perLayerWidth_ > 0)
        perLayerInputs_ = perLayerInputs(x);
      return layer(scope, index, x);
    });
    output.interface.givenToken = config_.count("pad_token_id", 0, spec_.vocabulary - 1);
    return output;
  }

private:
  /// The last layer is global, whatever the config says.
  bool isSliding(int64_t index) const {
    return slides(config_, spec_.layers, /*period=*/6, index) && index != spec_.layers - 1;
  }

  /// Published configs give the global layers' sizes, and transformers 5 saves those of each layer.
  void readHeads(int64_t index, AttentionSpec &spec) const {
    Config sizes = config_;
    std::string_view heads = "num_key_value_heads";
    std::string_view size = "head_dim";
    if (config_.contains("per_layer_config")) {
      const Config layers = config_.child("per_layer_config");
      for (const std::string &key : layers.keys()) {
        int64_t number = 0;
        if (!llvm::to_integer(key, number, 10))
          layers.reject(key, "the keys there must be layers' numbers");
        if (number == index)
          sizes = layers.child(key);
        for (const std::string &name : layers.child(key).keys())
          if (name != heads && name != size)
            layers.child(key).reject(name, "layers may differ only in their heads");
      }
    } else if (!isSliding(index)) {
      spec.headSize = 512;
      size = "global_head_dim";
      if (config_.flag("attention_k_eq_v", false) && config_.isSet("num_global_key_value_heads"))
        heads = "num_global_key_value_heads";
    }
    spec.headSize = sizes.size(size, spec.headSize, kMaxHeadSize);
    spec.kvHeads = sizes.size(heads, spec.kvHeads, kMaxHeads);
    if (spec.headSize % 2 != 0)
      sizes.reject(size, "RoPE needs an even number");
    if (spec.heads % spec.kvHeads != 0)
      sizes.reject(heads, "it must divide num_attention_heads");
  }

  AttentionSpec attentionOf(int64_t index) const {
    AttentionSpec spec = spec_.attention;
    readHeads(index, spec);
    const bool sliding = isSliding(index);
    if (sliding)
      spec.window = window_;
    spec.lookAhead = sliding && seesAhead_;
    const Config all = config_.child("rope_parameters");
    const RopeSource rope = {{all.child(sliding ? "sliding_attention" : "full_attention")},
                             "rope_theta",
                             sliding ? 1e4 : 1e6};
    spec.frequencies = ropeFrequencies(config_, rope, spec.headSize, spec_.context);
    if (!sliding && !config_.isSet("rope_parameters")) // Proportional, over a quarter of the head.
      std::fill(spec.frequencies.begin() + spec.headSize / 8, spec.frequencies.end(), 0.0F);
    return spec;
  }

  /// The queries' norm holds their scale.
  Value attention(const Scope &scope, int64_t index, Value x) {
    const AttentionSpec spec = attentionOf(index);
    const auto project = [&](std::string_view name, int64_t heads) {
      return linear(scope / name, x, heads * spec.headSize, spec.bias);
    };
    // A layer that shares reads the cache of the last one of its kind that does not.
    const bool sliding = isSliding(index);
    const Value queries = project("q_proj", spec.heads);
    if (index < firstSharing_) {
      const Value keys = project("k_proj", spec.kvHeads);
      const bool same = !sliding && config_.flag("attention_k_eq_v", false);
      const Value values = plainNorm(same ? keys : project("v_proj", spec.kvHeads), spec.headSize);
      caches_[sliding] = cache(position(scope / "k_norm", keys, spec), values, spec);
    }
    const auto shared = caches_.find(sliding);
    if (shared == caches_.end() ||
        mlir::cast<hir::CacheType>(shared->second.ir.getType()).getHeadSize() != spec.headSize)
      config_.reject("num_kv_shared_layers", "some layer then has none of its kind to share with");
    const Value mixed = attend(position(scope / "q_norm", queries, spec), shared->second, spec);
    return linear(scope / "o_proj", mixed, x.width(), spec.bias);
  }

  Value experts(const Scope &layer, Value x) const {
    Graph &graph = layer.graph();
    const int64_t count = config_.size("num_experts", {}, kMaxExperts);
    const int64_t chosen = config_.size("top_k_experts", {}, count);
    const int64_t width = config_.size("moe_intermediate_size", {}, kMaxWidth);
    const int64_t hidden = spec_.hidden;

    const Value gain = layer.tensor("router.scale", {hidden}) * (1 / std::sqrt(hidden));
    const Value normed = rmsNorm(x, gain, spec_.norm.epsilon);
    const Value input = rmsNorm(layer / "pre_feedforward_layernorm_2", x, spec_.norm);
    const Value scores = linear(layer / "router.proj", normed, count);
    const Value scales = layer.tensor("router.per_expert_scale", {count});
    const Value routes =
        graph.add<hir::RouteOp>(graph.rowTensor(2 * chosen), scores.ir, graph.filled(count, 0).ir,
                                scales.ir, hir::Shares::Softmax, /*groups=*/1, /*kept=*/1);

    const auto half = [&](int64_t which) {
      std::vector<Value> parts(count);
      for (int64_t expert = 0; expert < count; ++expert)
        parts[expert] = layer.tensor("experts.gate_up_proj", {count, 2 * width, hidden},
                                     {width, hidden}, (2 * expert + which) * width * hidden);
      return stack(parts);
    };
    const Value down =
        layer.tensor("experts.down_proj", {count, hidden, width}, {count * hidden, width});
    return mixExperts(input, routes, {count, half(0), half(1), down}, spec_.mlp.activation);
  }

  /// A further input for each layer, from the token and from its first embedding.
  std::vector<Value> perLayerInputs(Value x) const {
    const Scope body = bodyOf(root_);
    const int64_t width = spec_.layers * perLayerWidth_;
    const int64_t tokens = config_.size("vocab_size_per_layer_input", 262'144, kMaxWidth);
    if (tokens < spec_.vocabulary)
      config_.reject("vocab_size_per_layer_input", "it must not be less than vocab_size");
    Value projected = linear(body / "per_layer_model_projection", x, width);
    projected = rmsNorm(body / "per_layer_projection_norm", projected * (1 / std::sqrt(x.width())),
                        spec_.norm, perLayerWidth_);
    const Value own = embedding(body.tensor("embed_tokens_per_layer.weight", {tokens, width}));
    const Value all = (projected + own * std::sqrt(perLayerWidth_)) * std::sqrt(0.5);
    std::vector<Value> inputs(spec_.layers);
    for (int64_t index = 0; index < spec_.layers; ++index)
      inputs[index] = slice(all, index * perLayerWidth_, perLayerWidth_);
    return inputs;
  }

  Value layer(const Scope &layer, int64_t index, Value x) {
    const auto norm = [&](std::string_view name, Value v) {
      return rmsNorm(layer / name, v, spec_.norm);
    };
    const Value mixed = attention(layer / "self_attn", index, norm("input_layernorm", x));
    x = x + norm("post_attention_layernorm", mixed);

    MlpSpec mlp = spec_.mlp;
    if (index >= firstSharing_ && config_.flag("use_double_wide_mlp", false))
      mlp.width *= 2;
    Value fed = gatedMlp(layer / "mlp", norm("pre_feedforward_layernorm", x), mlp);
    if (hasExperts_) {
      const Value dense = norm("post_feedforward_layernorm_1", fed);
      fed = dense + norm("post_feedforward_layernorm_2", experts(layer, x));
    }
    x = x + norm("post_feedforward_layernorm", fed);

    if (perLayerWidth_ > 0) {
      const Value gate = linear(layer / "per_layer_input_gate", x, perLayerWidth_);
      const Value gated = activate(mlp.activation, gate) * perLayerInputs_[index];
      x = x + norm("post_per_layer_input_norm",
                   linear(layer / "per_layer_projection", gated, x.width()));
    }
    return x * layer.tensor("layer_scalar", {1}, {});
  }

  Value plainNorm(Value x, int64_t piece) const {
    return rmsNorm(x, x.graph->filled(piece, 1), spec_.norm.epsilon);
  }

  const Scope &root_;
  const Config &config_;
  DecoderSpec spec_;
  const int64_t window_;
  const int64_t firstSharing_;
  const int64_t perLayerWidth_;
  const bool hasExperts_;
  bool seesAhead_;
  std::vector<Value> perLayerInputs_;
  /// The latest cache of the global layers (false) and of the sliding ones (true).
  std::map<bool, Value> caches_;
};

bool isUnified(const Config &config) {
  return config.text("model_type").starts_with("gemma4_unified");
}

} // namespace

Output gemma4Text(const Scope &root, const Config &config) {
  return Gemma4(root, config, isUnified(config)).build(config.flag("tie_word_embeddings", true));
}

Output gemma4(const Scope &root, const Config &config) {
  rejectUnsupported(config);
  const Config text = config.child("text_config");
  return Gemma4(root, text, isUnified(config)).build(config.flag("tie_word_embeddings", true));
}

} // namespace rlxc::models
