#pragma once

#include "rlx/Plan.h"
#include "rlx/Sampling.h"
#include "rlx/TextCodec.h"

#include <filesystem>

namespace rlx {

/// A loaded plan with its tokenizer, chat template and defaults. Copies share them, and any number
/// of sessions on any threads may use one model.
class Model {
public:
  /// A plan holds native code, so load only those that you trust.
  static Model load(const std::filesystem::path &path, const LoadOptions &options = {});

  const Plan &plan() const { return plan_; }
  const TextCodec &codec() const { return codec_; }
  /// How the checkpoint asks to be sampled. Start from a copy to change a part of it.
  const SamplingOptions &samplingDefaults() const;
  /// What a diffusion model reads at the places that it is to fill in.
  std::optional<Token> maskToken() const;

private:
  Model(Plan plan, TextCodec codec) : plan_(std::move(plan)), codec_(std::move(codec)) {}

  Plan plan_;
  TextCodec codec_;
};

} // namespace rlx
