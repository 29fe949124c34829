#include "tests/compiler/codegen/CompiledGraph.h"

#include "compiler/plan/PlanWriter.h"
#include "passes/Pipeline.h"
#include "runtime/core/Executor.h"
#include "runtime/core/KvCache.h"

#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassManager.h"

#include <deque>

namespace rlxc::testing {

CompiledGraph::CompiledGraph(const RandomGraph &graph, const cpu::Machine &machine,
                             std::optional<hir::Encoding> precision) {
  const mlir::OwningOpRef module = mlir::ModuleOp(*graph.module).clone();
  mlir::PassManager manager(module.get().getContext());
  for (std::unique_ptr<mlir::Pass> &pass : passes::createPipeline(precision))
    manager.addPass(std::move(pass));
  if (mlir::failed(manager.run(*module)))
    rlx::fail("the passes failed");
  llvm::StringMap<int64_t> widths;
  module.get().walk([&](hir::WeightOp op) { widths[op.getTensor()] = hir::widthOf(op); });
  auto read = [&](std::string_view name, int64_t firstRow, std::span<float> out) {
    const std::vector<float> &numbers = graph.weights.find(name)->second;
    std::copy_n(numbers.begin() + firstRow * widths.at(name), out.size(), out.begin());
  };
  writePlan(*module, {"random", "any", kContext, {machine}, {read}}, path(), 1);
}

std::vector<float> CompiledGraph::run(const RandomRows &input, int threads, size_t chunk) const {
  const rlx::PlanFile file(path());
  const rlx::fb::Plan &plan = file.description();
  rlx::Executor executor(file, *plan.variants()->Get(0), threads);
  std::deque<rlx::PagePool> pools;
  std::vector<std::vector<rlx::PageTable>> tables;
  rlx::Step step;
  for (const rlx::fb::CacheGroup *group : *plan.caches()) {
    pools.emplace_back(group->page_bytes(), group->window());
    tables.emplace_back(input.rows.back().sequence + 1, rlx::PageTable(pools.back()));
    step.pages.emplace_back();
    for (rlx::PageTable &table : tables.back()) {
      table.prepare(0, kContext);
      step.pages.back().push_back(table.addresses());
    }
  }

  std::vector<float> output(input.asked.size() * plan.vocabulary_size());
  step.output = output.data();
  for (int32_t index = 0; index < std::ssize(input.rows); ++index) {
    const interpreter::Row &row = input.rows[index];
    step.rows.push_back({row.token, row.position, row.spanEnd, row.sequence,
                         static_cast<int32_t>(step.rows.size())});
    if (std::ranges::binary_search(input.asked, index))
      step.asked.push_back(step.rows.back());
    const bool full = step.rows.size() >= chunk && row.spanEnd == row.position + 1;
    if (full || index + 1 == std::ssize(input.rows)) {
      executor.run(step);
      step.output += step.asked.size() * plan.vocabulary_size();
      step.rows.clear();
      step.asked.clear();
    }
  }
  return output;
}

} // namespace rlxc::testing
