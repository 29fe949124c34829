// The graphs that configs give. The interpreter's tests compare their logits with transformers'.

#include "models/Models.h"
#include "passes/Pipeline.h"

#include "mlir/IR/Verifier.h"
#include "mlir/Pass/PassManager.h"

#include <catch2/catch.hpp>
#include <nlohmann/json.hpp>

#include <cmath>

using namespace rlxc;
using Catch::Contains;
using nlohmann::json;

namespace {

using Tensors = std::map<std::string, std::vector<int64_t>, std::less<>>;

struct Sizes {
  int64_t vocabulary, hidden, intermediate, layers, heads, kvHeads, headSize;
};

/// A config with the tensors of its checkpoint.
struct Source {
  json config;
  Tensors tensors;

  /// Holds every tensor that any family could want of these sizes, but for the head.
  Source(const char *text, const Sizes &sizes, const std::string &prefix = "model.")
      : config(json::parse(text)) {
    const auto [vocabulary, hidden, intermediate, layers, heads, kvHeads, headSize] = sizes;
    tensors[prefix + "embed_tokens.weight"] = {vocabulary, hidden};
    tensors[prefix + "norm.weight"] = {hidden};
    for (int64_t i = 0; i < layers; ++i) {
      const std::string layer = prefix + "layers." + std::to_string(i) + ".";
      const auto linear = [&](const std::string &name, int64_t outputs, int64_t inputs) {
        tensors[layer + name + "_proj.weight"] = {outputs, inputs};
        tensors[layer + name + "_proj.bias"] = {outputs};
      };
      linear("self_attn.q", heads * headSize, hidden);
      linear("self_attn.k", kvHeads * headSize, hidden);
      linear("self_attn.v", kvHeads * headSize, hidden);
      linear("self_attn.o", hidden, heads * headSize);
      linear("mlp.gate", intermediate, hidden);
      linear("mlp.up", intermediate, hidden);
      linear("mlp.down", hidden, intermediate);
      for (const char *norm : {"input", "post_attention", "pre_feedforward", "post_feedforward"})
        tensors[layer + norm + "_layernorm.weight"] = {hidden};
      for (const char *norm : {"self_attn.q", "self_attn.k"})
        tensors[layer + norm + "_norm.weight"] = {headSize};
    }
  }

  Source with(const std::string &changes) const {
    Source changed = *this;
    changed.config.update(json::parse(changes));
    return changed;
  }

  models::Model build() const {
    static mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
    models::Model model = models::buildModel(
        context, config, [&](std::string_view name) -> std::optional<models::TensorInfo> {
          const auto found = tensors.find(name);
          if (found == tensors.end())
            return std::nullopt;
          return models::TensorInfo{found->second, hir::Encoding::BF16};
        });
    if (mlir::failed(mlir::verify(*model.module)))
      FAIL("the module is not valid");
    return model;
  }

  std::string print() const {
    std::string text;
    llvm::raw_string_ostream stream(text);
    build().module->print(stream);
    return text;
  }
};

Source gemma1() {
  return {R"({"model_type": "gemma", "hidden_act": "gelu", "hidden_size": 2048,
              "intermediate_size": 16384, "num_hidden_layers": 18, "num_attention_heads": 8,
              "num_key_value_heads": 1, "rope_scaling": null})",
          {256000, 2048, 16384, 18, 8, 1, 256}};
}

/// The defaults are those of Gemma 2 2B.
Source gemma2() { return {R"({"model_type": "gemma2"})", {256000, 2304, 9216, 26, 8, 4, 256}}; }

Source gemma3() {
  return {R"({"model_type": "gemma3_text", "vocab_size": 262144, "hidden_size": 1152,
              "intermediate_size": 6912, "num_attention_heads": 4, "num_key_value_heads": 1,
              "sliding_window": 512, "max_position_embeddings": 32768})",
          {262144, 1152, 6912, 26, 4, 1, 256}};
}

Source gemma3With4B(const std::string &prefix = "language_model.model.") {
  return {R"({"model_type": "gemma3", "text_config": {"hidden_size": 2560,
              "intermediate_size": 10240, "num_hidden_layers": 34, "sliding_window": 1024,
              "rope_scaling": {"rope_type": "linear", "factor": 8}}})",
          {262208, 2560, 10240, 34, 8, 4, 256},
          prefix};
}

Source llama32() {
  return {R"({"model_type": "llama", "vocab_size": 128256, "hidden_size": 2048,
              "intermediate_size": 8192, "num_hidden_layers": 16, "num_key_value_heads": 8,
              "max_position_embeddings": 131072, "rms_norm_eps": 1e-5, "tie_word_embeddings": true,
              "rope_theta": 500000, "rope_scaling": {"rope_type": "llama3", "factor": 32,
              "low_freq_factor": 1, "high_freq_factor": 4,
              "original_max_position_embeddings": 8192}})",
          {128256, 2048, 8192, 16, 32, 8, 64}};
}

Source smolLm2() {
  return {R"({"model_type": "llama", "vocab_size": 49152, "hidden_size": 576,
              "intermediate_size": 1536, "num_hidden_layers": 30, "num_attention_heads": 9,
              "num_key_value_heads": 3, "max_position_embeddings": 8192, "rms_norm_eps": 1e-5,
              "rope_theta": 100000, "tie_word_embeddings": true})",
          {49152, 576, 1536, 30, 9, 3, 64}};
}

template <class Op> std::vector<Op> opsOf(const models::Model &model) {
  std::vector<Op> ops;
  model.module.get().walk([&](Op op) { ops.push_back(op); });
  return ops;
}

/// What a layer's attention should be. Zero stands for no window and no cap.
struct Layer {
  uint64_t window = 0;
  double base = 10'000;
  double slowdown = 1;
  float queryScale = 0.0625F;
  float softcap = 0;
};

void checkLayers(const models::Model &model, size_t count,
                 const std::function<Layer(size_t)> &expect) {
  auto layers = opsOf<hir::AttentionOp>(model);
  REQUIRE(layers.size() == count);
  for (size_t i = 0; i < count; ++i) {
    CAPTURE(i);
    const Layer expected = expect(i);
    CHECK(layers[i].getWindow().value_or(0) == expected.window);
    CHECK(layers[i].getSoftcap().value_or(llvm::APFloat(0.0F)).convertToFloat() ==
          expected.softcap);
    auto scaled = layers[i].getQueries().getDefiningOp<hir::MulOp>();
    CHECK(hir::scalarOf(scaled.getRhs()).value() == expected.queryScale);
    const mlir::Value rotation = scaled.getLhs().getDefiningOp<hir::RopeOp>().getRotation();
    auto cache = layers[i].getCache().getDefiningOp<hir::CacheOp>();
    CHECK((cache.getKeys().getDefiningOp<hir::RopeOp>().getRotation() == rotation));
    const auto frequencies = rotation.getDefiningOp<hir::RotationOp>().getFrequencies();
    CHECK(frequencies[1] ==
          Approx(std::pow(expected.base, -1.0 / frequencies.size()) / expected.slowdown));
  }
}

/// The factor that the logits are last multiplied by, or zero.
float logitCap(const models::Model &model) {
  auto last = opsOf<hir::PickOp>(model).back().getInput().getDefiningOp<hir::MulOp>();
  return last ? hir::scalarOf(last.getRhs()).value() : 0;
}

float epsilon(const models::Model &model) {
  return opsOf<hir::RmsNormOp>(model).back().getEpsilon().convertToFloat();
}

/// The names of the embedding's tensor and the head's.
std::string ends(const Source &source) {
  const models::Model model = source.build();
  const auto name = [](mlir::Value v) {
    return v.getDefiningOp<hir::WeightOp>().getTensor().str();
  };
  return name(opsOf<hir::EmbeddingOp>(model).front().getTable()) + " " +
         name(opsOf<hir::MatmulOp>(model).back().getWeight());
}

/// The numbers of dispatches and of kernels after all passes.
std::pair<size_t, size_t> countFused(const Source &source) {
  const models::Model model = source.build();
  mlir::PassManager manager(model.module.get().getContext());
  for (auto &pass : passes::createPipeline(std::nullopt))
    manager.addPass(std::move(pass));
  REQUIRE(mlir::succeeded(manager.run(*model.module)));
  return {opsOf<hir::DispatchOp>(model).size(), opsOf<mlir::func::FuncOp>(model).size() - 1};
}

} // namespace

TEST_CASE("Gemma 1") {
  const models::Model model = gemma1().build();
  CHECK(model.architecture == "gemma");
  CHECK(model.interface.context == 8192);
  checkLayers(model, 18, [](size_t) { return Layer{}; });
  CHECK(logitCap(model) == 0);
  CHECK(epsilon(model) == 1e-6F);
  CHECK(hir::scalarOf(opsOf<hir::MulOp>(model).front().getRhs()).value() == std::sqrt(2048.0F));
  CHECK(opsOf<hir::ActivationOp>(model).front().getKind() == hir::Activation::GeluTanh);
  CHECK(gemma1().with(R"({"hidden_activation": null})").print() == gemma1().print());
}

TEST_CASE("Gemma 2") {
  const models::Model model = gemma2().build();
  checkLayers(model, 26,
              [](size_t i) { return Layer{.window = i % 2 ? 0U : 4096, .softcap = 50}; });
  CHECK(logitCap(model) == 30);

  const char *changes = R"({"attn_logit_softcapping": null, "final_logit_softcapping": null,
                            "query_pre_attn_scalar": 144})";
  const models::Model uncapped = gemma2().with(changes).build();
  checkLayers(uncapped, 26,
              [](size_t i) { return Layer{.window = i % 2 ? 0U : 4096, .queryScale = 1.0F / 12}; });
  CHECK(logitCap(uncapped) == 0);
}

TEST_CASE("Gemma 3") {
  const models::Model model = gemma3().build();
  CHECK(model.interface.context == 32768);
  checkLayers(model, 26, [](size_t i) { return i % 6 == 5 ? Layer{0, 1e6} : Layer{512}; });
  CHECK(logitCap(model) == 0);
  CHECK(opsOf<hir::RmsNormOp>(model).size() == 26 * 6 + 1);
  const auto rotations = opsOf<hir::RotationOp>(model);
  REQUIRE(rotations.size() == 2);
  CHECK(rotations[0]->getPrevNode() == nullptr);
  CHECK((rotations[0]->getNextNode() == rotations[1]));
}

TEST_CASE("the text part of Gemma 3 4B, whose config omits most keys") {
  const std::string prefix = GENERATE("language_model.model.", "model.language_model.");
  const models::Model model = gemma3With4B(prefix).build();
  CHECK(model.interface.context == 131072);
  checkLayers(model, 34, [](size_t i) { return i % 6 == 5 ? Layer{0, 1e6, 8} : Layer{1024}; });
}

TEST_CASE("Llama 3.2") {
  const models::Model model = llama32().build();
  checkLayers(model, 16, [](size_t) { return Layer{.base = 500'000, .queryScale = 0.125F}; });
  CHECK(epsilon(model) == 1e-5F);
  CHECK(opsOf<hir::ActivationOp>(model).front().getKind() == hir::Activation::Silu);

  // Waves of under 2048 positions are kept, and those of over 8192 are slowed 32 times.
  const auto frequencies = opsOf<hir::RotationOp>(model).front().getFrequencies();
  const auto slowdown = [&](int i) { return std::pow(500'000, -i / 32.0) / frequencies[i]; };
  CHECK(slowdown(14) == Approx(1));
  CHECK(slowdown(16) == Approx(3.2923).epsilon(1e-4));
  CHECK(slowdown(18) == Approx(32));
}

TEST_CASE("SmolLM2") {
  const models::Model model = smolLm2().build();
  checkLayers(model, 30, [](size_t) { return Layer{.base = 100'000, .queryScale = 0.125F}; });
  CHECK(opsOf<hir::WeightOp>(model).size() == 30 * 9 + 2);
  const Source biased = smolLm2().with(R"({"attention_bias": true, "mlp_bias": true})");
  CHECK(opsOf<hir::WeightOp>(biased.build()).size() == 30 * 16 + 2);
}

TEST_CASE("the spellings of transformers 4 and 5 give the same module") {
  const Source base = gemma3().with(R"({"num_hidden_layers": 3})");
  const Source old = base.with(R"({"sliding_window_pattern": 2, "rope_theta": 5e5,
      "rope_local_base_freq": 300, "rope_scaling": {"type": "linear", "factor": 4}})");
  const Source current = base.with(R"({"_sliding_window_pattern": 6,
      "layer_types": ["sliding_attention", "full_attention", "sliding_attention"],
      "rope_parameters": {
        "full_attention": {"rope_type": "linear", "factor": 4.0, "rope_theta": 500000.0},
        "sliding_attention": {"rope_type": "default", "rope_theta": 300.0}}})");
  CHECK(old.print() == current.print());
  CHECK(old.print() != base.print());

  Source llama = llama32();
  llama.config["rope_parameters"] = llama.config["rope_scaling"];
  llama.config["rope_parameters"]["rope_theta"] = 500'000;
  llama.config.erase("rope_scaling");
  llama.config.erase("rope_theta");
  CHECK(llama.print() == llama32().print());
}

TEST_CASE("tying fills in whichever of the embedding and the head is absent") {
  Source source = smolLm2();
  const auto untied = [&] { return source.with(R"({"tie_word_embeddings": false})"); };
  CHECK(ends(source) == "model.embed_tokens.weight model.embed_tokens.weight");
  CHECK_THROWS_WITH(untied().build(), Contains("no tensor lm_head.weight"));

  source.tensors["lm_head.weight"] = {49152, 576};
  CHECK(ends(source) == "model.embed_tokens.weight lm_head.weight");
  CHECK(ends(untied()) == "model.embed_tokens.weight lm_head.weight");

  source.tensors.erase("model.embed_tokens.weight");
  CHECK(ends(source) == "lm_head.weight lm_head.weight");
  CHECK_THROWS_WITH(untied().build(), Contains("no tensor model.embed_tokens.weight"));
}

TEST_CASE("a missing or misshapen tensor is named") {
  const std::string name = "language_model.model.layers.7.self_attn.k_proj.weight";
  Source source = gemma3With4B();
  source.tensors[name] = {2560, 1024};
  CHECK_THROWS_WITH(source.build(), Contains(name + " has shape [2560, 1024]") &&
                                        Contains("calls for [1024, 2560]"));
  source.tensors.erase(name);
  CHECK_THROWS_WITH(source.build(), Contains("no tensor " + name) && Contains("[1024, 2560]"));
}

TEST_CASE("an unsupported config is refused with its key and value") {
  const auto refuses = [](const Source &source, const std::string &key, const std::string &value,
                          const std::string &named = "") {
    CHECK_THROWS_WITH(source.with("{\"" + key + "\": " + value + "}").build(),
                      Contains("sets " + (named.empty() ? key + " to " + value : named)));
  };
  const Source llama = smolLm2();
  for (const char *size :
       {"0", "-1", "2.5", "\"576\"", "null", "true", "[576]", "1e+300", "18446744073709551615"})
    refuses(llama, "hidden_size", size);
  refuses(llama, "model_type", R"("mamba")");
  refuses(llama, "model_type", "3");
  refuses(llama, "num_hidden_layers", "1000000");
  refuses(llama, "num_attention_heads", "15");
  refuses(llama, "num_key_value_heads", "2");
  refuses(llama, "head_dim", "63");
  refuses(llama, "rms_norm_eps", "-1");
  refuses(llama, "hidden_act", R"("mish")");
  refuses(llama, "mlp_bias", R"("no")");
  refuses(llama, "quantization_config", R"({"bits":4})");
  refuses(llama, "is_causal", "false");
  refuses(llama, "per_layer_config", R"({"3":{"head_dim":32}})");
  refuses(llama, "partial_rotary_factor", "0.5");
  refuses(llama, "rope_interleaved", "true");
  refuses(llama, "rope_theta", "0");
  refuses(llama, "rope_scaling", R"("linear")");
  refuses(llama, "rope_scaling", R"({"type": "dynamic"})", R"(rope_scaling.type to "dynamic")");
  refuses(llama, "rope_scaling", R"({"factor": 2})", "rope_scaling.factor to 2");
  refuses(llama, "rope_parameters", R"({"rope_type": "yarn"})",
          R"(rope_parameters.rope_type to "yarn")");
  refuses(llama, "rope_parameters", R"({"full_attention": {}})", "rope_parameters.full_attention");
  refuses(llama32(), "rope_scaling",
          R"({"rope_type": "llama3", "factor": 8, "low_freq_factor": 4, "high_freq_factor": 1})",
          "rope_scaling.high_freq_factor to 1");
  refuses(gemma1(), "hidden_act", R"("mish")");
  refuses(gemma2(), "hidden_activation", R"("mish")");
  refuses(gemma2(), "attn_logit_softcapping", "0");
  refuses(gemma2(), "sliding_window", "null");
  refuses(gemma3(), "use_bidirectional_attention", "true");
  refuses(gemma3(), "sliding_window_pattern", "0");
  refuses(gemma3(), "query_pre_attn_scalar", "0");
  refuses(gemma3(), "rope_parameters", R"({"rope_theta":5})");
  refuses(gemma3(), "layer_types", R"(["full_attention"])");
  refuses(gemma3().with(R"({"num_hidden_layers": 1})"), "layer_types", R"(["linear_attention"])");
  refuses(gemma3With4B(), "quantization_config", "{}");
  refuses(gemma3With4B(), "text_config", R"({"head_dim": 0})", "text_config.head_dim to 0");

  CHECK_THROWS_WITH(llama.with(R"({"rope_scaling": {"rope_type": "linear"}})").build(),
                    Contains("omits rope_scaling.factor"));
  CHECK_THROWS_WITH(Source("[]", {}).build(), Contains("omits model_type"));
}

TEST_CASE("a Gemma 3 layer ends as at most 8 dispatches, and equal layers share kernels") {
  const auto [fewDispatches, fewKernels] = countFused(gemma3().with(R"({"num_hidden_layers": 8})"));
  const auto [dispatches, kernels] = countFused(gemma3());
  CAPTURE(dispatches, kernels);
  CHECK(dispatches - fewDispatches <= (26 - 8) * 8);
  CHECK(dispatches <= 26 * 8 + 2); // The last norm and the head.
  CHECK(kernels == fewKernels);
  CHECK(kernels < 20);
}
