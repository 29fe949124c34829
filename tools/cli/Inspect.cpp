#include "runtime/support/Fail.h"
#include "runtime/support/Json.h"
#include "tools/cli/Commands.h"
#include "tools/cli/Console.h"
#include "tools/cli/Paths.h"

#include <fmt/format.h>

namespace rlxc::cli {
namespace {

using Json = rlx::OrderedJson;
using rlx::formatBytes;
using rlx::PlanInfo;

int dispatchCount(const PlanInfo::Variant &variant) {
  int count = 0;
  for (const PlanInfo::Kernel &kernel : variant.kernels)
    count += kernel.dispatches;
  return count;
}

/// Less those that are no part of a step, such as the head's screen.
std::vector<PlanInfo::Kernel> dispatchedKernels(const PlanInfo::Variant &variant) {
  std::vector<PlanInfo::Kernel> kernels = variant.kernels;
  std::erase_if(kernels, [](const PlanInfo::Kernel &kernel) { return kernel.dispatches == 0; });
  return kernels;
}

Json variantsJson(const PlanInfo &info) {
  Json variants = Json::array();
  for (const PlanInfo::Variant &variant : info.variants) {
    Json kernels = Json::array();
    for (const PlanInfo::Kernel &kernel : dispatchedKernels(variant))
      kernels.push_back({{"name", kernel.name}, {"dispatches", kernel.dispatches}});
    variants.push_back({{"target", variant.target},
                        {"runs_here", variant.missingFeatures.empty()},
                        {"missing_features", variant.missingFeatures},
                        {"code_bytes", variant.codeBytes},
                        {"dispatches", dispatchCount(variant)},
                        {"kernels", kernels}});
  }
  return variants;
}

Json networkJson(const PlanInfo &info) {
  if (!info.network)
    return nullptr;
  const auto portJson = [](const PlanInfo::Port &port) {
    return Json{{"name", port.name}, {"width", port.width}};
  };
  Json inputs = Json::array();
  for (const PlanInfo::Port &input : info.network->inputs)
    inputs.push_back(portJson(input));
  return {{"inputs", inputs},
          {"output", portJson(info.network->output)},
          {"max_rows", info.network->independent ? Json() : Json(info.context)}};
}

Json encoderJson(const PlanInfo &info) {
  if (!info.encoder || info.network)
    return nullptr;
  const PlanInfo::Encoder &encoder = *info.encoder;
  return {{"input", encoder.patch > 0 ? "image" : "audio"},
          {"height", encoder.height},
          {"width", encoder.width},
          {"patch", encoder.patch},
          {"pool", encoder.pool},
          {"input_width", info.inputWidth},
          {"max_rows", info.context},
          {"pooled", encoder.pooled},
          {"feature_width", encoder.featureWidth}};
}

std::string asJson(const PlanInfo &info, bool checked) {
  Json caches = Json::array();
  for (const PlanInfo::Cache &cache : info.caches)
    caches.push_back({{"window", cache.window}, {"bytes_per_token", cache.bytesPerToken}});
  Json towers = Json::array();
  for (const PlanInfo &tower : info.towers)
    towers.push_back({{"part", tower.part},
                      {"precision", tower.precision},
                      {"parameters", tower.parameters},
                      {"encoder", encoderJson(tower)},
                      {"variants", variantsJson(tower)}});
  const Json plan = {{"format_version", info.formatVersion},
                     {"compiler_version", info.compilerVersion},
                     {"architecture", info.architecture},
                     {"precision", info.precision},
                     {"diffusion", info.diffusion},
                     {"parameters", info.parameters},
                     {"vocabulary_size", info.vocabularySize},
                     {"context", info.context},
                     {"file_bytes", info.fileBytes},
                     {"weight_bytes", info.weightBytes},
                     {"weight_bytes_per_step", info.bytesPerStep},
                     {"expert_bytes", info.expertBytes},
                     {"weights_checked", checked},
                     {"caches", caches},
                     {"assets", info.assets},
                     {"encoder", encoderJson(info)},
                     {"network", networkJson(info)},
                     {"variants", variantsJson(info)},
                     {"towers", towers}};
  return plan.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

struct Table {
  template <class Value> void row(std::string_view label, const Value &value) {
    text += fmt::format("{:<14}{}\n", label, value);
  }

  void addNetwork(const PlanInfo &info) {
    for (const auto &[name, width] : info.network->inputs)
      row("Input", fmt::format("{}, F32 [rows, {}]", name, width));
    const auto &[name, width] = info.network->output;
    row("Output",
        fmt::format("{}, F32 [{}, {}]", name, info.encoder->pooled ? "1" : "rows", width));
    row("Rows", info.network->independent ? "any number"
                                          : fmt::format("a sequence of up to {}", info.context));
  }

  void addEncoder(const PlanInfo &info) {
    const PlanInfo::Encoder &encoder = *info.encoder;
    if (encoder.patch == 0)
      row("Input", fmt::format("a sound as up to {} rows of {}", info.context, info.inputWidth));
    else if (encoder.height > 0)
      row("Input", fmt::format("an image of {} x {} pixels, in patches of {}", encoder.width,
                               encoder.height, encoder.patch));
    else
      row("Input", fmt::format("an image of up to {} patches of {} pixels a side", info.context,
                               encoder.patch));
    const size_t rows = encoder.featureRows(encoder.height, encoder.width);
    if (rows == 1)
      row("Output", fmt::format("{} numbers", encoder.featureWidth));
    else if (rows > 1)
      row("Output", fmt::format("{} rows of {} numbers", rows, encoder.featureWidth));
    else if (encoder.pool > 1)
      row("Output", fmt::format("{0} numbers for each {1} x {1} patches", encoder.featureWidth,
                                encoder.pool));
    else
      row("Output", fmt::format("{} numbers for each {}", encoder.featureWidth,
                                encoder.patch > 0 ? "patch" : "row"));
  }

  void addLanguageModel(const PlanInfo &info) {
    row("Vocabulary", info.vocabularySize);
    row("Context", info.context);
    for (const PlanInfo::Cache &cache : info.caches)
      row("KV cache", fmt::format("{} a token, for {}", formatBytes(cache.bytesPerToken),
                                  cache.window ? fmt::format("the last {}", cache.window) : "all"));
  }

  void addGraph(const PlanInfo &info) {
    row("Parameters", info.parameters);
    row("Precision", info.precision);
    if (info.network)
      addNetwork(info);
    else if (info.encoder)
      addEncoder(info);
    else
      addLanguageModel(info);
  }

  void addVariants(const PlanInfo &info) {
    for (const PlanInfo::Variant &variant : info.variants) {
      row("Target", fmt::format("{}, which {}", variant.target,
                                variant.missingFeatures.empty()
                                    ? "runs here"
                                    : fmt::format("cannot run here without {}",
                                                  fmt::join(variant.missingFeatures, ", "))));
      const std::vector<PlanInfo::Kernel> kernels = dispatchedKernels(variant);
      row("", fmt::format("{} kernels in {} of code, and {} dispatches:", kernels.size(),
                          formatBytes(variant.codeBytes), dispatchCount(variant)));
      for (const PlanInfo::Kernel &kernel : kernels)
        row("", fmt::format("{:>5}  {}", kernel.dispatches, kernel.name));
    }
  }

  std::string text;
};

std::string asText(const PlanInfo &info, bool checked) {
  Table table;
  table.row("Architecture", info.architecture + (info.diffusion ? ", a block diffusion model"
                                                 : info.network ? ", a network"
                                                 : info.encoder ? ", an encoder"
                                                                : ""));
  table.addGraph(info);
  table.row("File", fmt::format("{}, format {}, from rlxc {}", formatBytes(info.fileBytes),
                                info.formatVersion, info.compilerVersion));
  std::string weights = formatBytes(info.weightBytes);
  if (!info.encoder)
    weights += fmt::format(", of which {} reads {}", info.diffusion ? "one token" : "a decode step",
                           formatBytes(info.bytesPerStep));
  table.row("Weights", weights + (checked ? "; checksums match" : ""));
  if (info.expertBytes > 0)
    table.row("Experts", fmt::format("{} of the weights", formatBytes(info.expertBytes)));
  if (!info.assets.empty())
    table.row("Assets", fmt::format("{}", fmt::join(info.assets, ", ")));
  table.addVariants(info);
  for (const PlanInfo &tower : info.towers) {
    table.text += '\n';
    table.row("Tower", tower.part);
    table.addGraph(tower);
    table.addVariants(tower);
  }
  return table.text;
}

} // namespace

void inspectCommand(const InspectArguments &arguments) {
  const PlanInfo info = PlanInfo::read(planPath(arguments.plan), arguments.check);
  print(arguments.json ? asJson(info, arguments.check) : asText(info, arguments.check));
}

} // namespace rlxc::cli
