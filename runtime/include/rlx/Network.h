#pragma once

#include "rlx/Plan.h"

#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <vector>

namespace rlx {

/// A plan with named inputs, as users define them. Copies share it, and any thread may use it.
class Network {
public:
  /// By name, rows of that input's width, one after another. All have equally many rows.
  using Inputs = std::map<std::string, std::span<const float>, std::less<>>;

  /// A plan holds native code, so load only those that you trust.
  static Network load(const std::filesystem::path &path, const LoadOptions &options = {});
  /// Errors call the plan by `name`.
  explicit Network(Plan plan, std::string name = "the plan");

  const Plan &plan() const { return plan_; }
  const PlanInfo::Network &info() const { return *plan_.info().network; }

  /// The output's rows: one for each row of the inputs, or one in all if the plan is pooled. An
  /// input that is missing, unknown, of the wrong size or not finite throws.
  std::vector<float> run(const Inputs &inputs) const;

private:
  size_t checkedRows(const Inputs &inputs) const;

  Plan plan_;
  std::string name_;
};

} // namespace rlx
