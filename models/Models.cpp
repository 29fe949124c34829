#include "models/Models.h"

#include "models/towers/Towers.h"
#include "runtime/support/Fail.h"

namespace rlxc::models {
namespace {

/// A family has a language model, encoders, or both.
struct Family {
  Output (*text)(const Scope &root, const Config &config) = nullptr;
  Output (*vision)(const Scope &root, const Config &config, std::optional<ImageSize>) = nullptr;
  Output (*audio)(const Scope &root, const Config &config) = nullptr;
};

/// Stands in for a language model that the checkpoint has, so that its tower is not taken for it.
Output unsupportedText(const Scope & /*root*/, const Config &config) {
  config.reject("model_type", "only the image encoder of such a model is supported. Compile that "
                              "with --part vision");
}

Family familyOf(const Config &config) {
  return config.choice<Family>("model_type",
                               {{"dinov2", {.vision = dinov2}},
                                {"gemma", {gemma1}},
                                {"gemma2", {gemma2}},
                                {"gemma3_text", {gemma3Text}},
                                {"gemma3", {gemma3, gemma3Vision}},
                                {"gemma4_text", {gemma4Text}},
                                {"gemma4", {gemma4, gemma4Vision, gemma4Audio}},
                                {"gemma4_unified_text", {gemma4Text}},
                                {"gemma4_unified", {gemma4, unifiedVision, unifiedAudio}},
                                {"llada2_moe", {llada2}},
                                {"llama", {llama}},
                                {"llama4", {unsupportedText, llama4Vision}},
                                {"siglip", {.vision = siglip}},
                                {"siglip_vision_model", {.vision = siglipVision}},
                                {"vit", {.vision = vit}}});
}

Output build(const Scope &root, const Config &config, const Request &request) {
  if (!llvm::is_contained({"", "vision", "audio"}, request.part))
    rlx::fail("unknown part '{}'. Use vision or audio", request.part);
  const Family family = familyOf(config);
  if (request.part.empty() && family.text)
    return family.text(root, config);
  if (request.part == "audio" && family.audio)
    return family.audio(root, config);
  if (request.part != "audio" && family.vision)
    return family.vision(root, config, request.imageSize);
  rlx::fail("a model of the type {} has no {} part", config.text("model_type"), request.part);
}

} // namespace

Model buildModel(mlir::MLIRContext &context, const nlohmann::json &config,
                 const TensorLookup &lookup, const Request &request) {
  const Config checked(config);
  Graph graph(context, lookup, checked.source());
  const Output output = build(Scope(graph), checked, request);
  return {graph.finish(output.result), checked.text("model_type"), output.interface};
}

bool hasTower(const nlohmann::json &config, std::string_view part) {
  const Config checked(config);
  const Family family = familyOf(checked);
  const std::string key = std::string(part) + "_config";
  // Where a family has several towers, a model has only those that its config describes.
  const bool described = !family.audio || checked.isSet(key);
  return family.text && family.text != unsupportedText && described &&
         (part == "audio" ? family.audio != nullptr : family.vision != nullptr);
}

std::string_view towerOf(std::string_view tensor) {
  llvm::StringRef name = tensor;
  name.consume_front("model.");
  name = name.split('.').first;
  if (llvm::is_contained({"vision_tower", "vision_model", "vision_embedder", "embed_vision",
                          "multi_modal_projector"},
                         name))
    return "vision";
  return name == "audio_tower" || name == "embed_audio" ? "audio" : "";
}

} // namespace rlxc::models
