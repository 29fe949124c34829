// The encoders: tiny ones against transformers' results, and the graphs of the published sizes.

#include "compiler/Compiler.h"
#include "compiler/import/Checkpoint.h"
#include "models/Models.h"
#include "passes/Pipeline.h"
#include "rlx/Plan.h"
#include "tests/support/TempDir.h"

#include "mlir/IR/Verifier.h"
#include "mlir/Pass/PassManager.h"

#include <catch2/catch.hpp>
#include <nlohmann/json.hpp>

using namespace rlxc;
using Catch::Contains;
using nlohmann::json;

namespace {

using Shape = std::vector<int64_t>;

std::vector<float> numbersOf(const StoredTensor &tensor) {
  std::vector<float> numbers(mlir::ShapedType::getNumElements(tensor.shape));
  tensor.readNumbers(0, numbers);
  return numbers;
}

/// A config, and the shapes of its checkpoint's tensors.
struct Source {
  json config;
  models::Request request;
  /// By how their names end. The longest ending that matches decides.
  std::vector<std::pair<std::string, Shape>> shapes;

  Source &has(std::initializer_list<std::string> endings, const Shape &shape) {
    for (const std::string &ending : endings)
      shapes.emplace_back(ending, shape);
    return *this;
  }

  /// Linear layers, with a bias that the model need not read.
  Source &linear(std::initializer_list<std::string> names, int64_t outputs, int64_t inputs) {
    for (const std::string &name : names)
      has({name + ".weight", name + ".linear.weight"}, {outputs, inputs})
          .has({name + ".bias"}, {outputs});
    return *this;
  }

  Source with(const std::string &changes) const {
    Source changed = *this;
    changed.config.merge_patch(json::parse(changes));
    return changed;
  }

  Source asked(const models::Request &other) const { return {config, other, shapes}; }

  models::Model build() const {
    static mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
    const auto lookup = [&](std::string_view name) {
      std::optional<models::TensorInfo> info;
      size_t longest = 0;
      for (const auto &[ending, shape] : shapes)
        if (name.ends_with(ending) && ending.size() >= longest) {
          longest = ending.size();
          info = {shape, hir::Encoding::BF16};
        }
      return info;
    };
    models::Model model = models::buildModel(context, config, lookup, request);
    if (mlir::failed(mlir::verify(*model.module)))
      FAIL("the module is not valid");
    return model;
  }
};

Source siglipOf(const char *config, int64_t hidden, int64_t inner, int64_t patch, int64_t side) {
  return Source{json::parse(config), {"vision"}}
      .has({"norm1.weight", "norm2.weight", "norm.weight", ".bias"}, {hidden})
      .has({"patch_embedding.weight"}, {hidden, 3, patch, patch})
      .has({"position_embedding.weight"}, {side * side, hidden})
      .linear({"_proj"}, hidden, hidden)
      .linear({"fc1"}, inner, hidden)
      .linear({"fc2"}, hidden, inner)
      .has({"probe"}, {1, 1, hidden})
      .has({"in_proj_weight"}, {3 * hidden, hidden})
      .has({"in_proj_bias"}, {3 * hidden});
}

Source siglipBase() { return siglipOf(R"({"model_type": "siglip"})", 768, 3072, 16, 14); }

Source siglipLarge() {
  return siglipOf(R"({"model_type": "siglip_vision_model", "hidden_size": 1152, "image_size": 384,
      "intermediate_size": 4304, "num_attention_heads": 16, "num_hidden_layers": 27,
      "patch_size": 14})",
                  1152, 4304, 14, 27);
}

Source gemma3() {
  Source source = siglipLarge().with(R"({"image_size": 896})");
  source.config = {{"model_type", "gemma3"},
                   {"vision_config", source.config},
                   {"text_config", {{"hidden_size", 2560}}}};
  return source.has({"position_embedding.weight"}, {4096, 1152})
      .has({"mm_input_projection_weight"}, {1152, 2560});
}

Source classRowOf(const char *config, int64_t patch, int64_t side) {
  return Source{json::parse(config)}
      .has({"norm.weight", ".bias"}, {768})
      .has({"cls_token"}, {1, 1, 768})
      .has({"position_embeddings"}, {1, side * side + 1, 768})
      .has({"projection.weight"}, {768, 3, patch, patch});
}

Source vit() {
  return classRowOf(R"({"model_type": "vit", "num_labels": 1000})", 16, 14)
      .has({"_before.weight", "_after.weight"}, {768})
      .linear({"_proj"}, 768, 768)
      .linear({"fc1"}, 3072, 768)
      .linear({"fc2"}, 768, 3072)
      .linear({"classifier"}, 1000, 768);
}

Source dinov2() {
  return classRowOf(R"({"model_type": "dinov2", "image_size": 518})", 14, 37)
      .has({"norm1.weight", "norm2.weight", "lambda1"}, {768})
      .linear({"query", "key", "value", "dense"}, 768, 768)
      .linear({"fc1"}, 3072, 768)
      .linear({"fc2"}, 768, 3072)
      .asked({.imageSize = {{224, 224}}});
}

Source llama4() {
  return Source{json::parse(R"({"model_type": "llama4",
                    "vision_config": {"hidden_size": 1408, "image_size": 336}})"),
                {"vision"}}
      .has({".weight", ".bias", "class_embedding"}, {1408})
      .has({"positional_embedding_vlm"}, {577, 1408})
      .linear({"patch_embedding"}, 1408, 588)
      .linear({"_proj"}, 1408, 1408)
      .linear({"fc1"}, 5632, 1408)
      .linear({"fc2"}, 1408, 5632)
      .linear({"adapter.mlp.fc1"}, 4096, 5632)
      .linear({"adapter.mlp.fc2"}, 4096, 4096)
      .linear({"linear_1"}, 5120, 4096);
}

Source gemma4Edge(std::string_view part, int64_t hidden) {
  return Source{json::parse(R"({"model_type": "gemma4", "text_config": {"hidden_size": 1536},
                    "vision_config": {"use_clipped_linears": true}, "audio_config": {}})"),
                {part}}
      .has({".weight"}, {hidden})
      .has({"_min", "_max"}, {})
      .linear({"_proj", "post", "linear_end"}, hidden, hidden);
}

Source gemma4Vision() {
  return gemma4Edge("vision", 768)
      .has({"q_norm.weight", "k_norm.weight"}, {64})
      .has({"position_embedding_table"}, {2, 10'240, 768})
      .linear({"gate_proj", "up_proj"}, 3072, 768)
      .linear({"down_proj"}, 768, 3072)
      .linear({"embedding_projection"}, 1536, 768);
}

Source gemma4Audio() {
  return gemma4Edge("audio", 1024)
      .has({"layer0.conv.weight"}, {128, 1, 3, 3})
      .has({"layer1.conv.weight"}, {32, 128, 3, 3})
      .has({"layer0.norm.weight", "per_dim_scale"}, {128})
      .has({"layer1.norm.weight"}, {32})
      .has({"depthwise_conv1d.weight"}, {1024, 1, 5})
      .linear({"input_proj_linear"}, 1024, 1024)
      .linear({"ffw_layer_1"}, 4096, 1024)
      .linear({"ffw_layer_2"}, 1024, 4096)
      .linear({"linear_start"}, 2048, 1024)
      .linear({"output_proj"}, 1536, 1024)
      .linear({"embedding_projection"}, 1536, 1536);
}

Source unified(std::string_view part) {
  return Source{json::parse(R"({"model_type": "gemma4_unified", "vision_config": {},
                    "audio_config": {}, "text_config": {"hidden_size": 3840}})"),
                {part}}
      .has({".weight", ".bias"}, {3840})
      .has({"patch_ln1.weight", "patch_ln1.bias"}, {6912})
      .has({"vision_embedder.pos_embedding"}, {1120, 2, 3840})
      .linear({"patch_dense"}, 3840, 6912)
      .linear({"embed_vision.embedding_projection"}, 3840, 3840)
      .linear({"embed_audio.embedding_projection"}, 3840, 640);
}

/// What a published encoder takes, gives and costs.
struct Expected {
  /// A `pool` of 0 stands for one row an image.
  int64_t rows, patch, pool, features, mostDispatches;
};

void check(const Source &source, const Expected &expected) {
  CAPTURE(source.config.dump(), source.request.part);
  const models::Model model = source.build();
  const hir::EncoderInterface encoder = model.interface.encoder.value();
  CHECK(model.interface.context == expected.rows);
  CHECK(encoder.patch == expected.patch);
  CHECK((encoder.pooled ? 0 : encoder.pool) == expected.pool);
  model.module.get().walk([&](mlir::func::ReturnOp end) {
    CHECK(hir::widthOf(end.getOperand(0)) == expected.features);
  });

  mlir::PassManager manager(model.module.get().getContext());
  for (auto &pass : passes::createPipeline(std::nullopt))
    manager.addPass(std::move(pass));
  REQUIRE(mlir::succeeded(manager.run(*model.module)));
  int64_t dispatches = 0;
  model.module.get().walk([&](hir::DispatchOp) { ++dispatches; });
  CHECK(dispatches <= expected.mostDispatches);
  model.module.get().walk([&](hir::MatmulOp matmul) {
    if (hir::encodingOf(matmul.getWeight().getType()) != hir::Encoding::BF16)
      FAIL("a matrix is not kept in bf16");
  });
}

} // namespace

TEST_CASE("tiny encoders give the features that transformers gives") {
  const std::string name =
      GENERATE("dinov2", "dinov2-classifier", "vit-pooler", "siglip-classifier", "gemma4-vision",
               "unified-vision", "gemma4-audio");
  CAPTURE(name);
  const std::filesystem::path folder = RLX_TESTS_DIR "/data/towers/" + name;
  const Checkpoint checkpoint = Checkpoint::open(folder);
  const StoredTensor &input = checkpoint.tensors().at("test.input");
  const std::vector<float> values = numbersOf(input);
  const std::vector<float> expected = numbersOf(checkpoint.tensors().at("test.features"));

  const rlx::test::TempDir scratch;
  compile(folder, scratch / "plan.rlx",
          {.precision = "f32", .part = name.ends_with("audio") ? "audio" : "vision"});
  std::vector<float> features(expected.size());
  const rlx::EncoderItem item{values, static_cast<int>(input.shape.end()[-2]),
                              static_cast<int>(input.shape.back()), features};
  rlx::Plan::load(scratch / "plan.rlx").encode({&item, 1});
  CHECK_THAT(features, Catch::Approx(expected).margin(1e-4));
}

TEST_CASE("the published encoders build, with few dispatches") {
  check(siglipBase(), {196, 16, 0, 768, 12 * 8 + 10});
  check(siglipLarge(), {729, 14, 0, 1152, 27 * 8 + 10});
  check(siglipLarge().with(R"({"vision_use_head": false})"), {729, 14, 1, 1152, 27 * 8 + 4});
  check(vit(), {197, 16, 0, 1000, 12 * 8 + 4});
  check(dinov2(), {257, 14, 0, 768, 12 * 8 + 3});
  check(gemma3(), {4096, 14, 4, 2560, 27 * 8 + 5});
  check(llama4(), {577, 14, 2, 5120, 34 * 8 + 7});
  check(gemma4Vision(), {10'080, 16, 3, 1536, 16 * 11 + 5});
  check(gemma4Vision().with(R"({"vision_config": {"use_clipped_linears": false}})"),
        {10'080, 16, 3, 1536, 16 * 8 + 5});
  check(gemma4Audio(), {16'384, 0, 1, 1536, 12 * 18 + 6});
  check(unified("vision"), {1120, 48, 1, 3840, 5});
  check(unified("audio"), {16'384, 0, 1, 3840, 3});
}

TEST_CASE("an encoder's unsupported config is refused with its key and value") {
  const auto refuses = [](const Source &source, const std::string &key, const std::string &value) {
    json patch;
    std::string path = "/" + key;
    std::ranges::replace(path, '.', '/');
    patch[json::json_pointer(path)] = json::parse(value);
    CHECK_THROWS_WITH(source.with(patch.dump()).build(), Contains(key + " to " + value));
  };
  refuses(vit(), "num_channels", "1");
  refuses(vit(), "image_size", "1000000");
  refuses(vit(), "image_size", "15");
  refuses(vit(), "patch_size", "0");
  refuses(vit(), "patch_size", "240");
  refuses(vit(), "num_attention_heads", "7");
  refuses(vit(), "hidden_act", R"("quick_gelu")");
  refuses(dinov2(), "mlp_ratio", "1000000");
  refuses(siglipBase(), "vision_config.num_hidden_layers", "5000");
  for (const char *tokens : {"1", "200", "576", "16384"})
    refuses(gemma3(), "mm_tokens_per_image", tokens);
  for (const char *ratio : {"0.2", "0.4", "2", "1e-09"})
    refuses(llama4(), "vision_config.pixel_shuffle_ratio", ratio);
  refuses(llama4(), "vision_config.num_attention_heads", "64");
  refuses(gemma4Vision(), "vision_config.rope_parameters.rope_type", R"("yarn")");
  refuses(gemma4Vision(), "vision_config.head_dim", "66");
  refuses(gemma4Vision(), "vision_config.num_key_value_heads", "5");
  refuses(gemma4Vision(), "vision_config.pooling_kernel_size", "100");
  refuses(gemma4Audio(), "audio_config.attention_context_right", "1");
  refuses(gemma4Audio(), "audio_config.attention_context_left", "1");
  refuses(gemma4Audio(), "audio_config.conv_kernel_size", "100000");
  for (const char *channels : {"[128]", "[126,32]", "[128,0.5]", "[1e+18,32]"})
    refuses(gemma4Audio(), "audio_config.subsampling_conv_channels", channels);
}

TEST_CASE("the processor's images must suit the encoder") {
  CHECK(siglipLarge().asked({.imageSize = {{378, 378}}}).build().interface.encoder->width == 378);
  CHECK_THROWS_WITH(siglipLarge().asked({.imageSize = {{384, 224}}}).build(),
                    Contains("image_size to 384") && Contains("224 by 384 pixels"));
  for (const int64_t side : {13, 16'000})
    CHECK_THROWS_WITH(dinov2().asked({.imageSize = {{224, side}}}).build(),
                      Contains("from 1 to 256 patches"));
}

TEST_CASE("a part that the model lacks is an error") {
  CHECK_THROWS_WITH(llama4().asked({}).build(), Contains("--part vision"));
  CHECK_THROWS_WITH(gemma3().asked({"audio"}).build(), Contains("gemma3 has no audio part"));
  CHECK_THROWS_WITH(vit().asked({"text"}).build(), Contains("unknown part 'text'"));
  CHECK_THROWS_WITH(gemma4Audio().with(R"({"audio_config": null})").build(),
                    Contains("omits audio_config"));
}

TEST_CASE("tensors are told apart by tower") {
  CHECK(models::towerOf("model.vision_tower.std_bias") == "vision");
  CHECK(models::towerOf("multi_modal_projector.linear_1.weight") == "vision");
  CHECK(models::towerOf("model.embed_audio.embedding_projection.weight") == "audio");
  CHECK(models::towerOf("model.language_model.norm.weight").empty());
}
