#pragma once

#include "models/Builder.h"

#include <nlohmann/json_fwd.hpp>

#include <optional>
#include <string>
#include <string_view>

namespace rlxc::models {

struct Model {
  /// Holds `@forward(%rows, %asked)`, which returns the logits or features of the asked rows.
  mlir::OwningOpRef<mlir::ModuleOp> module;
  /// The config's `model_type`.
  std::string architecture;
  hir::Interface interface;
};

struct ImageSize {
  int64_t height;
  int64_t width;
};

struct Request {
  /// "vision" or "audio" builds that tower alone.
  std::string_view part;
  /// What the checkpoint's processor makes of every image, if that is fixed.
  std::optional<ImageSize> imageSize;
};

/// Builds the graph that a `config.json` describes, and loads the dialects that it needs.
/// Throws rlx::Error for an unsupported config, or a missing or misshapen tensor.
Model buildModel(mlir::MLIRContext &context, const nlohmann::json &config,
                 const TensorLookup &lookup, const Request &request = {});

/// Whether a config describes a language model that comes with this tower.
bool hasTower(const nlohmann::json &config, std::string_view part);

/// The tower that a tensor of a language model's checkpoint belongs to: "vision", "audio" or none.
std::string_view towerOf(std::string_view tensor);

} // namespace rlxc::models
