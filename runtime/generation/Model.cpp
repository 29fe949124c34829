#include "rlx/Model.h"

#include "runtime/generation/CodecState.h"

namespace rlx {

Model Model::load(const std::filesystem::path &path, const LoadOptions &options) {
  const Plan plan = Plan::load(path, options);
  return {plan, TextCodec(std::make_shared<const TextCodec::State>(
                    path.string(), std::make_shared<Plan>(plan), plan.asset(kTokenizerAsset),
                    plan.asset(kTextSettingsAsset)))};
}

const SamplingOptions &Model::samplingDefaults() const { return codec_.state_->settings.sampling; }

std::optional<Token> Model::maskToken() const { return codec_.state_->settings.maskToken; }

} // namespace rlx
