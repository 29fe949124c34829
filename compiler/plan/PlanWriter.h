#pragma once

#include "compiler/plan/GraphImage.h"

#include <filesystem>
#include <map>

namespace rlxc {

struct PlanContents {
  std::string architecture;
  /// The model, and then its towers.
  std::vector<FusedGraph> graphs;
  /// In order of preference.
  std::vector<cpu::Machine> machines;
  WeightSource weights;
  std::map<std::string, std::string, std::less<>> assets;
};

using Progress = std::function<void(uint64_t done, uint64_t total)>;

/// Generates the graphs' code, packs their weights on `threads` threads, and writes the plan.
/// The file appears whole or not at all, and its bytes do not depend on `threads`.
void writePlan(const PlanContents &contents, const std::filesystem::path &path, int threads,
               const Progress &progress = {});

} // namespace rlxc
