// Each pass keeps the meaning that the interpreter gives to random graphs.

#include "passes/Pipeline.h"
#include "tests/support/RandomGraph.h"

#include "mlir/IR/Verifier.h"
#include "mlir/Pass/PassManager.h"

#include <catch2/catch.hpp>

#include <set>

using namespace rlxc;
using mlir::ModuleOp;

namespace {

constexpr uint32_t kSeeds = 150;

std::string print(ModuleOp module) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  module.print(stream);
  return text;
}

void runPass(ModuleOp module, std::unique_ptr<mlir::Pass> pass) {
  mlir::PassManager manager(module.getContext());
  manager.addPass(std::move(pass));
  REQUIRE(mlir::succeeded(manager.run(module)));
}

std::vector<float> evaluate(const testing::RandomGraph &graph, uint32_t seed) {
  const auto [rows, asked] = testing::randomRows(seed, graph, 9);
  return interpreter::run(*graph.module, rows, asked, graph.reader());
}

int countDeadOps(ModuleOp module) {
  int dead = 0;
  module.walk([&](mlir::Operation *op) { dead += op->getNumResults() > 0 && op->use_empty(); });
  return dead;
}

} // namespace

TEST_CASE("random graphs are valid, repeatable, near 1 and use every op") {
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  std::set<std::string> unused;
  context.loadDialect<hir::HirDialect>();
  for (const auto name : context.getRegisteredOperationsByDialect("hir"))
    unused.insert(name.getStringRef().str());

  for (uint32_t seed = 0; seed < kSeeds; ++seed) {
    CAPTURE(seed);
    const auto graph = testing::randomGraph(context, seed);
    REQUIRE(mlir::succeeded(mlir::verify(*graph.module)));
    CHECK(countDeadOps(*graph.module) == 0);
    CHECK(print(*graph.module) == print(*testing::randomGraph(context, seed).module));
    graph.module.get().walk(
        [&](mlir::Operation *op) { unused.erase(op->getName().getStringRef().str()); });

    const std::vector<float> result = evaluate(graph, seed);
    const float largest = testing::largestDifference(result, std::vector<float>(result.size()));
    CHECK(largest > 0.01F);
    CHECK(largest < 30);
  }
  CHECK(unused == std::set<std::string>{"hir.dispatch", "hir.encode"});
}

TEST_CASE("each pass of the pipeline fires, and keeps the results") {
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  std::map<std::string, uint32_t> fired;
  for (uint32_t seed = 0; seed < kSeeds; ++seed) {
    const auto graph = testing::randomGraph(context, seed);
    std::vector<float> before = evaluate(graph, seed);
    std::string text = print(*graph.module);
    for (auto &pass : passes::createPipeline(std::nullopt)) {
      const std::string name = pass->getArgument().str();
      CAPTURE(seed, name);
      runPass(*graph.module, std::move(pass));
      const std::string earlier = std::exchange(text, print(*graph.module));
      fired[name] += text != earlier;
      CHECK(countDeadOps(*graph.module) == 0);

      // A softcap rounds once where its plain form rounds four times. All else keeps every bit.
      const std::vector<float> after = evaluate(graph, seed);
      CHECK(testing::largestDifference(before, after) <= (name == "raise-softcap" ? 4e-6F : 0));
      before = after;
    }
  }
  CHECK(fired.size() == 7);
  for (const auto &[name, count] : fired) {
    CAPTURE(name);
    CHECK(count >= 5);
  }
}

TEST_CASE("a rewrite is right on its own, and leaves nothing for a second run") {
  const auto create = GENERATE(passes::createRaiseSoftcap, passes::createFoldScales,
                               passes::createMergeMatmuls, passes::createNarrowRows);
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  const std::string name = create()->getArgument().str();
  for (uint32_t seed = kSeeds; seed < kSeeds + 40; ++seed) {
    CAPTURE(seed, name);
    const auto graph = testing::randomGraph(context, seed);
    const std::vector<float> before = evaluate(graph, seed);
    runPass(*graph.module, create());
    CHECK(testing::largestDifference(before, evaluate(graph, seed)) <=
          (name == "raise-softcap" ? 4e-6F : 0));
    const std::string once = print(*graph.module);
    runPass(*graph.module, create());
    CHECK(print(*graph.module) == once);
  }
}
