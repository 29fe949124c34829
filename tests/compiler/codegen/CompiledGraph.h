#pragma once

#include "compiler/codegen/cpu/Machine.h"
#include "tests/support/RandomGraph.h"
#include "tests/support/TempDir.h"

namespace rlxc::testing {

/// A random graph, compiled to a plan file.
class CompiledGraph {
public:
  static constexpr int kContext = 1024;

  CompiledGraph(const RandomGraph &graph, const cpu::Machine &machine,
                std::optional<hir::Encoding> precision);

  std::filesystem::path path() const { return folder_ / "graph.rlx"; }

  /// The asked rows' outputs. Steps take about `chunk` rows, and never split a span.
  std::vector<float> run(const RandomRows &input, int threads, size_t chunk) const;

private:
  rlx::test::TempDir folder_;
};

} // namespace rlxc::testing
