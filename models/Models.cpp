#include "models/Models.h"

#include "models/Families.h"

namespace rlxc::models {

Model buildModel(mlir::MLIRContext &context, const nlohmann::json &config,
                 const TensorLookup &lookup) {
  const Config checked(config);
  const auto family = checked.choice<Family>("model_type", {{"gemma", gemma1},
                                                            {"gemma2", gemma2},
                                                            {"gemma3_text", gemma3Text},
                                                            {"gemma3", gemma3},
                                                            {"llama", llama}});
  Graph graph(context, lookup, checked.source());
  const Output output = family(Scope(graph), checked);
  return {graph.finish(output.logits), checked.text("model_type"), output.context};
}

} // namespace rlxc::models
