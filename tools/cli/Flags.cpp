#include "tools/cli/Commands.h"

#include <fmt/core.h>

namespace rlxc::cli {
namespace {

template <class Options> Options validated(Options options) {
  try {
    options.validate();
  } catch (const rlx::Error &error) {
    throw UsageError(error.what());
  }
  return options;
}

} // namespace

rlx::SamplingOptions SamplingFlags::over(rlx::SamplingOptions defaults) const {
  for (const auto &[token, bias] : logitBias)
    defaults.logitBias[token] = bias;
  defaults.repetitionPenalty = repetitionPenalty.value_or(defaults.repetitionPenalty);
  defaults.presencePenalty = presencePenalty.value_or(defaults.presencePenalty);
  defaults.frequencyPenalty = frequencyPenalty.value_or(defaults.frequencyPenalty);
  defaults.temperature = temperature.value_or(defaults.temperature);
  defaults.topK = topK.value_or(defaults.topK);
  defaults.topP = topP.value_or(defaults.topP);
  defaults.minP = minP.value_or(defaults.minP);
  defaults.seed = seed;
  return validated(std::move(defaults));
}

rlx::DiffusionOptions DiffusionFlags::options() const {
  rlx::DiffusionOptions options{.maskToken = maskId, .editingThreshold = editingThreshold};
  options.blockLength = blockLength.value_or(options.blockLength);
  options.steps = steps.value_or(options.steps);
  options.threshold = threshold.value_or(options.threshold);
  options.maxPostSteps = maxPostSteps.value_or(options.maxPostSteps);
  return validated(options);
}

std::optional<rlx::DiffusionOptions> DiffusionFlags::optionsFor(const rlx::Plan &plan) const {
  if (plan.info().diffusion)
    return options();
  if (!given.empty())
    throw UsageError(fmt::format("{} is for diffusion models, and {} is not one", given,
                                 plan.info().architecture));
  return std::nullopt;
}

size_t DiffusionFlags::blockLengthFor(const rlx::Plan &plan) const {
  const std::optional<rlx::DiffusionOptions> diffusion = optionsFor(plan);
  return diffusion ? diffusion->blockLength : 1;
}

void KindFlags::check(const rlx::Plan &plan) const {
  const rlx::PlanInfo &info = plan.info();
  if (info.encoder && !forText.empty())
    throw UsageError(fmt::format("{} is for language models, and this {} plan is an encoder",
                                 forText, info.architecture));
  if (!info.encoder && !forEncoders.empty())
    throw UsageError(fmt::format("{} is for encoders, and this {} plan is a language model",
                                 forEncoders, info.architecture));
}

} // namespace rlxc::cli
