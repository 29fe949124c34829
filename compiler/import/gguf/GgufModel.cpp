#include "compiler/import/gguf/GgufModel.h"

#include "compiler/import/ElementTypes.h"
#include "compiler/import/gguf/GgufKeys.h"
#include "runtime/support/Fail.h"
#include "runtime/support/Json.h"

#include <cmath>

namespace rlxc {
namespace {

using rlx::Json;

constexpr int64_t kMaxLayers = 1024;
constexpr std::string_view kDivisorsTensor = "rope_freqs.weight";
/// A file stills a frequency by dividing it by 1e30.
constexpr float kStillingDivisor = 1e20F;

struct Architecture {
  std::string_view name;
  const char *modelType;
  /// Which Gemma it is, or 0 for Llama.
  int gemma;
  /// The layers of the 27B model. It scales queries by hidden / heads, which no key says.
  int64_t largestLayers = 0;
};

constexpr Architecture kArchitectures[] = {{"gemma", "gemma", 1},
                                           {"gemma2", "gemma2", 2, 46},
                                           {"gemma3", "gemma3_text", 3, 62},
                                           {"gemma4", "gemma4_text", 4},
                                           {"llama", "llama", 0}};

const Architecture &readArchitecture(const GgufMetadata &metadata) {
  if (metadata.find<std::string_view>("general.type").value_or("model") != "model")
    metadata.reject("general.type", "only a whole model can be compiled");
  const auto name = metadata.require<std::string_view>("general.architecture");
  const Architecture *found = std::ranges::find(kArchitectures, name, &Architecture::name);
  if (found == std::end(kArchitectures))
    metadata.reject("general.architecture",
                    "the supported values are gemma, gemma2, gemma3, gemma4, llama");
  return *found;
}

int64_t rowsOf(const StoredTensor &tensor) { return tensor.shape.empty() ? 1 : tensor.shape[0]; }

class Translator {
public:
  explicit Translator(const GgufFile &file)
      : file_(file), architecture_(readArchitecture(file.metadata)),
        keys_(file.metadata, architecture_.name),
        layers_(keys_.size("block_count", {}, kMaxLayers)), hidden_(keys_.size("embedding_length")),
        heads_(keys_.size("attention.head_count")),
        headSize_(keys_.size("attention.key_length", hidden_ / heads_)) {}

  GgufModel translate() {
    readSizes();
    readRope();
    readQueryScale();
    if (architecture_.gemma >= 2)
      readWindowsAndCaps();
    if (architecture_.gemma == 4)
      readGemma4Sizes();
    // These describe the model, and have no say in its mathematics.
    for (const char *key : {"vocab_size", "tensor_data_layout", "rope.scaling.finetuned",
                            "rope.scaling.original_context_length"})
      keys_.any(key);
    keys_.rejectUnread();

    checkTypes();
    renameTensors();
    readRopeDivisors();
    if (!unused_.empty())
      rlx::fail("{} has the tensor {}, for which a {} model of {} layers has no place",
                file_.metadata.file(), unused_.begin()->first, architecture_.name, layers_);
    return {std::make_shared<Json>(std::move(config_)), std::move(tensors_)};
  }

private:
  void readSizes() {
    config_ = {{"from_gguf", true},
               {"model_type", architecture_.modelType},
               {"num_hidden_layers", layers_},
               {"hidden_size", hidden_},
               {"num_attention_heads", heads_},
               {"head_dim", headSize_}};
    if (architecture_.gemma != 4) {
      config_["num_key_value_heads"] = keys_.size("attention.head_count_kv", heads_);
      config_["intermediate_size"] = keys_.size("feed_forward_length");
    }
    config_["max_position_embeddings"] = keys_.size("context_length");
    constexpr const char *kEpsilon = "attention.layer_norm_rms_epsilon";
    if (!keys_.find<double>(kEpsilon))
      keys_.reject(kEpsilon, "it is needed");
    config_["rms_norm_eps"] = keys_.any(kEpsilon);
    if (headSize_ % 2 != 0)
      keys_.reject("attention.key_length", "RoPE needs an even size of head");
    keys_.expect("attention.value_length", headSize_, "the size of a key");
    if (!keys_.find<bool>("attention.causal").value_or(true))
      keys_.reject("attention.causal", "only causal attention is supported");
  }

  /// The parameters of all layers or, from Gemma 3 on, of the global ones.
  Json &rope() {
    Json &parameters = config_["rope_parameters"];
    return architecture_.gemma >= 3 ? parameters["full_attention"] : parameters;
  }

  void readRope() {
    keys_.expect("rope.dimension_count", headSize_, "the whole head");
    const double base =
        keys_.find<double>("rope.freq_base").value_or(architecture_.gemma >= 3 ? 1e6 : 1e4);
    rope()["rope_theta"] = base;
    if (architecture_.gemma >= 3)
      config_["rope_parameters"]["sliding_attention"]["rope_theta"] =
          keys_.find<double>("rope.freq_base_swa").value_or(1e4);
    else
      keys_.expect("rope.freq_base_swa", base, "the base of the other layers");

    // A factor with no type is linear. Older files have another key for it.
    const auto type = keys_.find<std::string_view>("rope.scaling.type").value_or("linear");
    if (type != "linear" && type != "none")
      keys_.reject("rope.scaling.type", "the supported values are none, linear");
    const double factor = keys_.find<double>("rope.scaling.factor")
                              .value_or(keys_.find<double>("rope.scale_linear").value_or(0));
    if (type == "linear" && factor != 0)
      rope().update({{"rope_type", "linear"}, {"factor", factor}});
    keys_.expect("rope.scaling.attn_factor", 1, "no scaling");
  }

  void readQueryScale() {
    if (architecture_.gemma == 4)
      return keys_.expect("attention.scale", 1, "no scaling");
    if (architecture_.gemma < 2)
      return keys_.expect("attention.scale", 1 / std::sqrt(headSize_), "1/√head size");
    const double stated = keys_.find<double>("attention.scale").value_or(0);
    if (stated < 0)
      keys_.reject("attention.scale", "it must be positive");
    const int64_t published = layers_ == architecture_.largestLayers ? hidden_ / heads_ : headSize_;
    config_["query_pre_attn_scalar"] = stated != 0 ? 1 / (stated * stated) : published;
  }

  void readWindowsAndCaps() {
    // An absent key keeps Gemma 2's default, and 0 turns the thing off.
    if (architecture_.gemma == 4 && keys_.find<double>("attn_logit_softcapping").value_or(0) != 0)
      keys_.reject("attn_logit_softcapping", "Gemma 4 has no such cap");
    for (const char *key : {"attn_logit_softcapping", "final_logit_softcapping"})
      if (const auto cap = keys_.find<double>(key))
        config_[key] = *cap != 0 ? Json(*cap) : Json();
    const int64_t window = keys_.find<int64_t>("attention.sliding_window")
                               .value_or(architecture_.gemma == 2 ? 4096 : 0);
    config_["sliding_window"] = window;

    constexpr const char *kPattern = "attention.sliding_window_pattern";
    Json pattern = keys_.any(kPattern);
    if (!pattern.is_array()) {
      const int64_t period = keys_.size(kPattern, architecture_.gemma == 2 ? 2 : 6);
      pattern = Json::array();
      for (int64_t layer = 1; layer <= layers_; ++layer)
        pattern.push_back(layer % period != 0);
    }
    if (std::ssize(pattern) != layers_ ||
        !std::all_of(pattern.begin(), pattern.end(), std::mem_fn(&Json::is_boolean)))
      keys_.reject(kPattern, "it must be a period, or true or false for each layer");
    for (const Json &layer : pattern)
      config_["layer_types"].push_back(window != 0 && layer == true ? "sliding_attention"
                                                                    : "full_attention");
  }

  bool slides(int64_t layer) const { return config_["layer_types"][layer] == "sliding_attention"; }

  void readGemma4Sizes() {
    if (slides(layers_ - 1))
      keys_.reject("attention.sliding_window_pattern", "the last layer must not slide");
    const int64_t slidingHead = keys_.size("attention.key_length_swa");
    keys_.expect("attention.value_length_swa", slidingHead, "the size of a key");
    keys_.expect("rope.dimension_count_swa", slidingHead, "the whole head");
    const std::vector<int64_t> kvHeads = keys_.sizes("attention.head_count_kv", layers_, heads_);
    const std::vector<int64_t> widths = keys_.sizes("feed_forward_length", layers_);
    firstSharing_ = layers_ - keys_.count("attention.shared_kv_layers", layers_ - 1);
    const bool doubled = widths.back() != widths[0];
    for (int64_t layer = 0; layer < layers_; ++layer) {
      config_["per_layer_config"][std::to_string(layer)] = {
          {"head_dim", slides(layer) ? slidingHead : headSize_},
          {"num_key_value_heads", kvHeads[layer]}};
      if (widths[layer] != widths[0] * (doubled && layer >= firstSharing_ ? 2 : 1))
        keys_.reject("feed_forward_length",
                     "layers may differ only in that those which share keys are twice as wide");
    }
    const int64_t perLayerWidth = keys_.count("embedding_length_per_layer_input");
    config_.update({{"num_key_value_heads", kvHeads[0]},
                    {"intermediate_size", widths[0]},
                    {"use_double_wide_mlp", doubled},
                    {"num_kv_shared_layers", layers_ - firstSharing_},
                    {"hidden_size_per_layer_input", perLayerWidth},
                    {"enable_moe_block", file_.tensors.contains("blk.0.ffn_gate_inp.weight")},
                    {"num_experts", keys_.count("expert_count")},
                    {"top_k_experts", keys_.count("expert_used_count")},
                    {"moe_intermediate_size", keys_.count("expert_feed_forward_length")}});
    // No key says so, but of the published models only E2B and E4B read images causally.
    if (perLayerWidth == 0)
      config_["use_bidirectional_attention"] = "vision";
  }

  void checkTypes() const {
    for (const auto &[name, tensor] : file_.tensors) {
      const ElementType *type = findElementType(tensor.type);
      if (!type)
        rlx::fail("{}: tensor {} has the type {}, but the supported types are {}. Use another "
                  "quantization of the model, such as Q4_K_M or Q8_0.",
                  tensor.file.string(), name, tensor.type, elementTypeNames());
      if (type->unpack && tensor.shape.size() < 2)
        rlx::fail("{}: tensor {} has the type {}, but only matrices may be quantized",
                  tensor.file.string(), name, tensor.type);
    }
  }

  StoredTensor take(const std::string &name) {
    const auto node = unused_.extract(name);
    if (!node)
      rlx::fail("{} has no tensor {}, which a {} model of {} layers needs", file_.metadata.file(),
                name, architecture_.name, layers_);
    return std::move(node.mapped());
  }

  StoredTensor &rename(const std::string &from, const std::string &to) {
    return tensors_[to] = take(from);
  }

  void renameNorm(const std::string &from, const std::string &to) {
    rename(from + ".weight", to + ".weight").holdsOne =
        architecture_.gemma != 0 && architecture_.gemma != 4;
  }

  /// In a Llama, the rows of queries and keys are in the order of a RoPE that turns neighbours.
  void renameLinear(const std::string &from, const std::string &to, bool bias,
                    bool turned = false) {
    for (const std::string part : {".weight", ".bias"}) {
      if (part == ".bias" && !bias)
        continue;
      StoredTensor &tensor = rename(from + part, to + part);
      if (!turned || architecture_.gemma != 0)
        continue;
      if (tensor.shape.empty() || tensor.shape.size() > 2 || tensor.shape[0] % headSize_ != 0)
        rlx::fail("{}: tensor {}{} is not made of heads of {} rows", tensor.file.string(), from,
                  part, headSize_);
      tensor.interleavedHead = headSize_;
    }
  }

  void renameTensors() {
    unused_ = file_.tensors;
    config_["vocab_size"] = rowsOf(rename("token_embd.weight", "model.embed_tokens.weight"));
    config_["tie_word_embeddings"] = !unused_.contains("output.weight");
    if (unused_.contains("output.weight"))
      rename("output.weight", "lm_head.weight");
    renameNorm("output_norm", "model.norm");

    const bool attentionBias = unused_.contains("blk.0.attn_q.bias");
    const bool mlpBias = architecture_.gemma == 0 && unused_.contains("blk.0.ffn_up.bias");
    config_.update({{"attention_bias", attentionBias}, {"mlp_bias", mlpBias}});
    for (int64_t layer = 0; layer < layers_; ++layer) {
      const std::string from = fmt::format("blk.{}.", layer);
      const std::string to = fmt::format("model.layers.{}.", layer);
      renameNorm(from + "attn_norm", to + "input_layernorm");
      renameAttention(layer, from, to + "self_attn.", attentionBias);
      renameLinear(from + "ffn_gate", to + "mlp.gate_proj", mlpBias);
      renameLinear(from + "ffn_up", to + "mlp.up_proj", mlpBias);
      renameLinear(from + "ffn_down", to + "mlp.down_proj", mlpBias);
      if (architecture_.gemma < 2) {
        renameNorm(from + "ffn_norm", to + "post_attention_layernorm");
        continue;
      }
      renameNorm(from + "post_attention_norm", to + "post_attention_layernorm");
      renameNorm(from + "ffn_norm", to + "pre_feedforward_layernorm");
      renameNorm(from + "post_ffw_norm", to + "post_feedforward_layernorm");
      if (architecture_.gemma == 4)
        renameGemma4Layer(from, to);
    }
    if (config_.value("hidden_size_per_layer_input", 0) != 0) {
      config_["vocab_size_per_layer_input"] =
          rowsOf(rename("per_layer_token_embd.weight", "model.embed_tokens_per_layer.weight"));
      rename("per_layer_model_proj.weight", "model.per_layer_model_projection.weight");
      renameNorm("per_layer_proj_norm", "model.per_layer_projection_norm");
    }
  }

  void renameAttention(int64_t layer, const std::string &from, const std::string &to, bool bias) {
    if (architecture_.gemma == 4 && unused_.contains(from + "attn_qkv.weight"))
      splitQkv(layer, from);
    renameLinear(from + "attn_q", to + "q_proj", bias, /*turned=*/true);
    renameLinear(from + "attn_output", to + "o_proj", bias);
    if (architecture_.gemma >= 3)
      renameNorm(from + "attn_q_norm", to + "q_norm");
    if (layer >= firstSharing_) {
      for (const char *unread : {"attn_k.weight", "attn_v.weight", "attn_k_norm.weight"})
        unused_.erase(from + unread);
      return;
    }
    renameLinear(from + "attn_k", to + "k_proj", bias, /*turned=*/true);
    if (architecture_.gemma >= 3)
      renameNorm(from + "attn_k_norm", to + "k_norm");
    // Gemma 4's first global layer shows whether the keys of all such layers double as values.
    if (architecture_.gemma == 4 && !slides(layer) &&
        *config_.emplace("attention_k_eq_v", !unused_.contains(from + "attn_v.weight")).first ==
            true)
      return;
    renameLinear(from + "attn_v", to + "v_proj", bias);
  }

  void splitQkv(int64_t layer, const std::string &prefix) {
    const Json &sizes = config_["per_layer_config"][std::to_string(layer)];
    const int64_t queries = heads_ * sizes["head_dim"].get<int64_t>();
    const int64_t keys =
        sizes["num_key_value_heads"].get<int64_t>() * sizes["head_dim"].get<int64_t>();
    const StoredTensor all = take(prefix + "attn_qkv.weight");
    if (all.shape.size() != 2 || all.shape[0] - queries != 2 * keys)
      rlx::fail("{}: tensor {}attn_qkv.weight must have {} rows for queries, and {} each for keys "
                "and values",
                all.file.string(), prefix, queries, keys);
    const size_t rowBytes = all.bytes.size() / all.shape[0];
    int64_t first = 0;
    for (const auto &[name, rows] : {std::pair("q", queries), {"k", keys}, {"v", keys}}) {
      StoredTensor &part = unused_[fmt::format("{}attn_{}.weight", prefix, name)] = all;
      part.shape[0] = rows;
      part.bytes = all.bytes.subspan(first * rowBytes, rows * rowBytes);
      first += rows;
    }
  }

  void renameGemma4Layer(const std::string &from, const std::string &to) {
    rename(from + "layer_output_scale.weight", to + "layer_scalar");
    if (config_["hidden_size_per_layer_input"] != 0) {
      rename(from + "inp_gate.weight", to + "per_layer_input_gate.weight");
      rename(from + "proj.weight", to + "per_layer_projection.weight");
      renameNorm(from + "post_norm", to + "post_per_layer_input_norm");
    }
    if (config_["enable_moe_block"] == false)
      return;
    renameNorm(from + "post_ffw_norm_1", to + "post_feedforward_layernorm_1");
    renameNorm(from + "pre_ffw_norm_2", to + "pre_feedforward_layernorm_2");
    renameNorm(from + "post_ffw_norm_2", to + "post_feedforward_layernorm_2");
    rename(from + "ffn_gate_inp.weight", to + "router.proj.weight");
    rename(from + "ffn_gate_inp.scale", to + "router.scale");
    rename(from + "ffn_down_exps.scale", to + "router.per_expert_scale");
    rename(from + "ffn_down_exps.weight", to + "experts.down_proj");
    if (!unused_.contains(from + "ffn_gate_exps.weight")) {
      rename(from + "ffn_gate_up_exps.weight", to + "experts.gate_up_proj");
      return;
    }
    StoredTensor &both = rename(from + "ffn_gate_exps.weight", to + "experts.gate_up_proj");
    const StoredTensor up = take(from + "ffn_up_exps.weight");
    if (up.shape.size() != 3 || up.shape != both.shape || up.type != both.type)
      rlx::fail("{0}: the tensors {1}ffn_gate_exps.weight and {1}ffn_up_exps.weight must be stacks "
                "of matrices of one shape and type",
                up.file.string(), from);
    both.shape[1] *= 2;
    both.secondHalves = up.bytes;
  }

  /// Llama 3's scaling and Gemma 4's proportional RoPE come worked out, as a number to divide each
  /// frequency by.
  void readRopeDivisors() {
    if (architecture_.gemma != 4 &&
        (architecture_.gemma != 0 || !unused_.contains(kDivisorsTensor)))
      return;
    const StoredTensor tensor = take(std::string(kDivisorsTensor));
    if (tensor.shape != std::vector{headSize_ / 2})
      rlx::fail("{}: tensor {} must have {} values, one for each pair in a head",
                tensor.file.string(), kDivisorsTensor, headSize_ / 2);
    std::vector<float> divisors(headSize_ / 2);
    tensor.readNumbers(0, divisors);
    int64_t turned = headSize_;
    for (; turned > 0 && divisors[turned / 2 - 1] >= kStillingDivisor; turned -= 2)
      divisors[turned / 2 - 1] = 1;
    rope()["rope_freqs"] = divisors;
    // The half keeps the product with the head's size from being rounded down.
    if (turned < headSize_)
      rope().update(
          {{"rope_type", "proportional"}, {"partial_rotary_factor", (turned + 0.5) / headSize_}});
  }

  const GgufFile &file_;
  const Architecture &architecture_;
  GgufKeys keys_;
  const int64_t layers_;
  const int64_t hidden_;
  const int64_t heads_;
  const int64_t headSize_;
  /// Layers from this one on read the keys and values of an earlier one.
  int64_t firstSharing_ = layers_;
  Json config_;
  StoredTensors unused_;
  StoredTensors tensors_;
};

} // namespace

GgufModel translateGguf(const GgufFile &file) { return Translator(file).translate(); }

} // namespace rlxc
