#pragma once

#include "models/Config.h"

namespace rlxc::models {

/// Where a config keeps one set of RoPE parameters. Transformers 5 has them all in one object.
/// Version 4 has the scaling in an object, and the base beside it.
struct RopeSource {
  /// The objects to look in; the first that sets a key decides.
  std::vector<Config> objects;
  /// Version 4's key for the base.
  std::string_view baseKey = "rope_theta";
  double defaultBase = 10'000;
  /// Set if the model can turn just a part of each head: the part where the config names none.
  std::optional<double> defaultPart;
};

/// RoPE's angles for one step in position, rounded step by step as transformers rounds them.
std::vector<float> ropeFrequencies(const Config &config, const RopeSource &source, int64_t headSize,
                                   int64_t context);

/// The same for a model whose layers all share one set of parameters.
std::vector<float> ropeFrequencies(const Config &config, int64_t headSize, int64_t context,
                                   std::optional<double> defaultPart = {});

} // namespace rlxc::models
