#pragma once

#include "compiler/codegen/cpu/Machine.h"
#include "compiler/weights/WeightImage.h"

#include <filesystem>
#include <map>

namespace rlxc {

/// All that a plan is made of, beside its graph.
struct PlanContents {
  std::string architecture;
  std::string precision;
  int64_t context;
  /// In order of preference.
  std::vector<cpu::Machine> machines;
  WeightSource weights;
  std::map<std::string, std::string, std::less<>> assets;
};

using Progress = std::function<void(uint64_t done, uint64_t total)>;

/// Generates a fused module's code, packs its weights on `threads` threads, and writes the plan.
/// The file appears whole or not at all, and its bytes do not depend on `threads`.
void writePlan(mlir::ModuleOp fused, const PlanContents &contents,
               const std::filesystem::path &path, int threads, const Progress &progress = {});

} // namespace rlxc
