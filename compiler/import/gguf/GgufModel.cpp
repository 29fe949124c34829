#include "compiler/import/gguf/GgufModel.h"

#include "compiler/import/ElementTypes.h"
#include "runtime/support/Fail.h"
#include "runtime/support/Json.h"

#include <cmath>
#include <set>

namespace rlxc {
namespace {

using rlx::Json;

constexpr int64_t kMaxLayers = 1024;
constexpr std::string_view kDivisorsTensor = "rope_freqs.weight";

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
                                           {"llama", "llama", 0}};

const Architecture &readArchitecture(const GgufMetadata &metadata) {
  if (metadata.find<std::string_view>("general.type").value_or("model") != "model")
    metadata.reject("general.type", "only a whole model can be compiled");
  const auto name = metadata.require<std::string_view>("general.architecture");
  const Architecture *found = std::ranges::find(kArchitectures, name, &Architecture::name);
  if (found == std::end(kArchitectures))
    metadata.reject("general.architecture",
                    "the supported values are gemma, gemma2, gemma3, llama");
  return *found;
}

/// The keys under an architecture's name. It notes which are asked for, to refuse the rest.
class Keys {
public:
  Keys(const GgufMetadata &metadata, std::string_view architecture)
      : metadata_(metadata), prefix_(std::string(architecture) + ".") {}

  template <class T> std::optional<T> find(const std::string &key) {
    return metadata_.find<T>(note(key));
  }

  /// Null for an absent key.
  Json any(const std::string &key) { return metadata_.values().value(note(key), Json()); }

  int64_t size(const std::string &key, std::optional<int64_t> fallback = {},
               int64_t most = INT32_MAX) {
    const int64_t value = find<int64_t>(key).value_or(fallback.value_or(0));
    if (value < 1 || value > most)
      reject(key, fmt::format("it must be a whole number from 1 to {}", most));
    return value;
  }

  /// Refuses a number that is not 0, which stands for none, or close to `expected`.
  void expect(const std::string &key, double expected, std::string_view meaning) {
    const double value = find<double>(key).value_or(0);
    if (value != 0 && std::abs(value - expected) > 1e-7 * expected)
      reject(key, fmt::format("only {} is supported, which is {}", meaning, expected));
  }

  [[noreturn]] void reject(const std::string &key, std::string_view reason) const {
    metadata_.reject(prefix_ + key, reason);
  }

  void rejectUnread() const {
    for (const auto &[key, value] : metadata_.values().items())
      if (key.starts_with(prefix_) && !read_.contains(key) && value != 0 && value != false)
        metadata_.reject(key, "that is not supported, and it may change the model's results");
  }

private:
  const std::string &note(const std::string &key) { return *read_.insert(prefix_ + key).first; }

  const GgufMetadata &metadata_;
  std::string prefix_;
  std::set<std::string> read_;
};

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
    config_["num_key_value_heads"] = keys_.size("attention.head_count_kv", heads_);
    config_["intermediate_size"] = keys_.size("feed_forward_length");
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

  /// The parameters of all layers or, in Gemma 3, of the global ones.
  Json &rope() {
    Json &parameters = config_["rope_parameters"];
    return architecture_.gemma == 3 ? parameters["full_attention"] : parameters;
  }

  void readRope() {
    keys_.expect("rope.dimension_count", headSize_, "the whole head");
    const double base =
        keys_.find<double>("rope.freq_base").value_or(architecture_.gemma == 3 ? 1e6 : 1e4);
    rope()["rope_theta"] = base;
    if (architecture_.gemma == 3)
      config_["rope_local_base_freq"] = keys_.find<double>("rope.freq_base_swa").value_or(1e4);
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
    for (const char *key : {"attn_logit_softcapping", "final_logit_softcapping"})
      if (const auto cap = keys_.find<double>(key))
        config_[key] = *cap != 0 ? Json(*cap) : Json();
    const int64_t window = keys_.find<int64_t>("attention.sliding_window")
                               .value_or(architecture_.gemma == 2 ? 4096 : 0);
    config_["sliding_window"] = window;

    constexpr const char *kPattern = "attention.sliding_window_pattern";
    Json slides = keys_.any(kPattern);
    if (!slides.is_array()) {
      const int64_t period = keys_.size(kPattern, architecture_.gemma == 2 ? 2 : 6);
      slides = Json::array();
      for (int64_t layer = 1; layer <= layers_; ++layer)
        slides.push_back(layer % period != 0);
    }
    if (std::ssize(slides) != layers_ ||
        !std::all_of(slides.begin(), slides.end(), std::mem_fn(&Json::is_boolean)))
      keys_.reject(kPattern, "it must be a period, or true or false for each layer");
    for (const Json &layer : slides)
      config_["layer_types"].push_back(window != 0 && layer == true ? "sliding_attention"
                                                                    : "full_attention");
  }

  void checkTypes() const {
    for (const auto &[name, tensor] : file_.tensors) {
      const ElementType *type = findElementType(tensor.type);
      if (!type)
        rlx::fail("{}: tensor {} has the type {}, but the supported types are {}. Use another "
                  "quantization of the model, such as Q4_K_M or Q8_0.",
                  tensor.file.string(), name, tensor.type, elementTypeNames());
      if (type->unpack && tensor.shape.size() != 2)
        rlx::fail("{}: tensor {} has the type {}, but only matrices may be quantized",
                  tensor.file.string(), name, tensor.type);
    }
  }

  StoredTensor &rename(const std::string &from, const std::string &to) {
    const auto node = unused_.extract(from);
    if (!node)
      rlx::fail("{} has no tensor {}, which a {} model of {} layers needs", file_.metadata.file(),
                from, architecture_.name, layers_);
    return tensors_[to] = std::move(node.mapped());
  }

  void renameNorm(const std::string &from, const std::string &to) {
    rename(from + ".weight", to + ".weight").holdsOne = architecture_.gemma != 0;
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
    const StoredTensor &table = rename("token_embd.weight", "model.embed_tokens.weight");
    config_["vocab_size"] = table.shape.empty() ? 1 : table.shape[0];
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
      renameLinear(from + "attn_q", to + "self_attn.q_proj", attentionBias, /*turned=*/true);
      renameLinear(from + "attn_k", to + "self_attn.k_proj", attentionBias, /*turned=*/true);
      renameLinear(from + "attn_v", to + "self_attn.v_proj", attentionBias);
      renameLinear(from + "attn_output", to + "self_attn.o_proj", attentionBias);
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
      if (architecture_.gemma == 3) {
        renameNorm(from + "attn_q_norm", to + "self_attn.q_norm");
        renameNorm(from + "attn_k_norm", to + "self_attn.k_norm");
      }
    }
  }

  /// Llama 3's scaling comes worked out, as a number to divide each frequency by.
  void readRopeDivisors() {
    const auto found = unused_.find(kDivisorsTensor);
    if (found == unused_.end() || architecture_.gemma != 0)
      return;
    if (found->second.shape != std::vector{headSize_ / 2})
      rlx::fail("{}: tensor {} must have {} values, one for each pair in a head",
                found->second.file.string(), kDivisorsTensor, headSize_ / 2);
    std::vector<float> divisors(headSize_ / 2);
    found->second.readNumbers(0, divisors);
    rope()["rope_freqs"] = divisors;
    unused_.erase(found);
  }

  const GgufFile &file_;
  const Architecture &architecture_;
  Keys keys_;
  const int64_t layers_;
  const int64_t hidden_;
  const int64_t heads_;
  const int64_t headSize_;
  Json config_;
  StoredTensors unused_;
  StoredTensors tensors_;
};

} // namespace

GgufModel translateGguf(const GgufFile &file) { return Translator(file).translate(); }

} // namespace rlxc
