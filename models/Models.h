#pragma once

#include "dialects/Hir.h"

#include <nlohmann/json_fwd.hpp>

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace rlxc::models {

struct TensorInfo {
  std::vector<int64_t> shape;
  hir::Encoding stored;
};

/// Describes the checkpoint's tensor of that name, if there is one. It may throw.
using TensorLookup = std::function<std::optional<TensorInfo>(std::string_view name)>;

struct Model {
  /// Holds `@forward(%rows, %asked)`, which returns the logits of the asked rows.
  mlir::OwningOpRef<mlir::ModuleOp> module;
  /// The config's `model_type`.
  std::string architecture;
  /// The most positions that the model was made for.
  int64_t context;
};

/// Builds the graph that a `config.json` describes, and loads the dialects that it needs.
/// Throws rlx::Error for an unsupported config, or a missing or misshapen tensor.
Model buildModel(mlir::MLIRContext &context, const nlohmann::json &config,
                 const TensorLookup &lookup);

} // namespace rlxc::models
