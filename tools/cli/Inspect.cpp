#include "runtime/support/Fail.h"
#include "runtime/support/Json.h"
#include "tools/cli/Commands.h"
#include "tools/cli/Console.h"
#include "tools/cli/Paths.h"

#include <fmt/format.h>

namespace rlxc::cli {
namespace {

using rlx::formatBytes;
using rlx::PlanInfo;

int dispatchCount(const PlanInfo::Variant &variant) {
  int count = 0;
  for (const PlanInfo::Kernel &kernel : variant.kernels)
    count += kernel.dispatches;
  return count;
}

std::string asJson(const PlanInfo &info, bool checked) {
  using Json = rlx::OrderedJson;
  Json caches = Json::array();
  for (const PlanInfo::Cache &cache : info.caches)
    caches.push_back({{"window", cache.window}, {"bytes_per_token", cache.bytesPerToken}});
  Json variants = Json::array();
  for (const PlanInfo::Variant &variant : info.variants) {
    Json kernels = Json::array();
    for (const PlanInfo::Kernel &kernel : variant.kernels)
      kernels.push_back({{"name", kernel.name}, {"dispatches", kernel.dispatches}});
    variants.push_back({{"target", variant.target},
                        {"runs_here", variant.missingFeatures.empty()},
                        {"missing_features", variant.missingFeatures},
                        {"code_bytes", variant.codeBytes},
                        {"dispatches", dispatchCount(variant)},
                        {"kernels", kernels}});
  }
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
                     {"variants", variants}};
  return plan.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

std::string asText(const PlanInfo &info, bool checked) {
  std::string text;
  auto row = [&](std::string_view label, const auto &value) {
    text += fmt::format("{:<14}{}\n", label, value);
  };
  row("Architecture", info.architecture + (info.diffusion ? ", a block diffusion model" : ""));
  row("Parameters", info.parameters);
  row("Precision", info.precision);
  row("Vocabulary", info.vocabularySize);
  row("Context", info.context);
  row("File", fmt::format("{}, format {}, from rlxc {}", formatBytes(info.fileBytes),
                          info.formatVersion, info.compilerVersion));
  row("Weights", fmt::format("{}, of which {} reads {}{}", formatBytes(info.weightBytes),
                             info.diffusion ? "one token" : "a decode step",
                             formatBytes(info.bytesPerStep), checked ? "; checksums match" : ""));
  if (info.expertBytes > 0)
    row("Experts", fmt::format("{} of the weights", formatBytes(info.expertBytes)));
  for (const PlanInfo::Cache &cache : info.caches)
    row("KV cache", fmt::format("{} a token, for {}", formatBytes(cache.bytesPerToken),
                                cache.window ? fmt::format("the last {}", cache.window) : "all"));
  if (!info.assets.empty())
    row("Assets", fmt::format("{}", fmt::join(info.assets, ", ")));
  for (const PlanInfo::Variant &variant : info.variants) {
    row("Target", fmt::format("{}, which {}", variant.target,
                              variant.missingFeatures.empty()
                                  ? "runs here"
                                  : fmt::format("cannot run here without {}",
                                                fmt::join(variant.missingFeatures, ", "))));
    row("", fmt::format("{} kernels in {} of code, and {} dispatches:", variant.kernels.size(),
                        formatBytes(variant.codeBytes), dispatchCount(variant)));
    for (const PlanInfo::Kernel &kernel : variant.kernels)
      row("", fmt::format("{:>5}  {}", kernel.dispatches, kernel.name));
  }
  return text;
}

} // namespace

void inspectCommand(const InspectArguments &arguments) {
  const PlanInfo info = PlanInfo::read(planPath(arguments.plan), arguments.check);
  print(arguments.json ? asJson(info, arguments.check) : asText(info, arguments.check));
}

} // namespace rlxc::cli
