#include "tools/cli/Commands.h"

namespace rlxc::cli {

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
  try {
    defaults.validate();
  } catch (const rlx::Error &error) {
    throw UsageError(error.what());
  }
  return defaults;
}

} // namespace rlxc::cli
