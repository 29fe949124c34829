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
  auto read = [&](std::string_view name, int64_t first, std::span<float> out) {
    std::copy_n(graph.weights.find(name)->second.begin() + first, out.size(), out.begin());
  };
  hir::Interface interface{.context = kContext};
  if (graph.isEncoder)
    interface.encoder.emplace();
  writePlan({"random", {{*module, interface, "any"}}, {machine}, {read}}, path(), 1);
}

std::vector<float> CompiledGraph::run(const RandomRows &input, int threads, size_t chunk) const {
  const rlx::PlanFile file(path());
  const rlx::fb::Plan &plan = file.description();
  rlx::ThreadPool pool = rlx::Executor::poolFor(file, 0, threads);
  rlx::Executor executor(file, plan, 0, pool, nullptr);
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
    step.addRow({row.token, row.position, row.spanEnd, row.sequence},
                {row.values.empty() ? nullptr : row.values.data(), row.x, row.y},
                std::ranges::binary_search(input.asked, index));
    const bool full = step.rows.size() >= chunk && row.spanEnd == row.position + 1;
    if (full || index + 1 == std::ssize(input.rows)) {
      executor.run(step);
      step.output += step.asked.size() * plan.vocabulary_size();
      step.rows.clear();
      step.asked.clear();
      step.given.clear();
    }
  }
  return output;
}

} // namespace rlxc::testing
