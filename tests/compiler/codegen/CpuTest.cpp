#include "runtime/core/Host.h"
#include "tests/compiler/codegen/CompiledGraph.h"

#include <catch2/catch.hpp>

using namespace rlxc;
using namespace rlxc::testing;
using hir::Encoding;

namespace {

/// RLX_SEEDS widens the search beyond what is quick.
uint32_t seedCount() {
  const char *text = std::getenv("RLX_SEEDS");
  return text ? std::stoul(text) : 4;
}

/// The host, each lesser target that it can run, and the widest schedule in its own instructions.
std::vector<cpu::Machine> machines() {
  std::vector<cpu::Machine> all = {cpu::Machine::named("host")};
  for (const char *name : {"x86-64-v2", "x86-64-v3", "x86-64-v4"}) {
    const cpu::Machine machine = cpu::Machine::named(name);
    if (llvm::all_of(machine.features, rlx::hostHasFeature) && machine.features != all[0].features)
      all.push_back(machine);
  }
  if (all[0].lanes < 16) {
    cpu::Machine wide = cpu::Machine::named("znver4");
    wide.name = "the schedule of znver4";
    wide.architecture = all[0].architecture;
    wide.tuning = all[0].tuning;
    wide.features = all[0].features;
    all.push_back(wide);
  }
  return all;
}

void checkAgainstInterpreter(std::optional<Encoding> precision, uint32_t firstSeed,
                             float tolerance) {
  const std::vector<cpu::Machine> targets = machines();
  const size_t target = GENERATE_COPY(range(size_t{0}, targets.size()));
  const uint32_t seed = firstSeed + target * seedCount() + GENERATE(range(0U, seedCount()));
  CAPTURE(targets[target].name, seed);

  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  const RandomGraph graph = randomGraph(context, seed);
  // Every other seed is long enough for several pages of the cache and several bands of rows.
  const RandomRows input = randomRows(seed, graph.vocabulary, seed % 2 ? 400 : 30);
  const std::vector<float> expected =
      interpreter::run(*graph.module, input.rows, input.asked, graph.reader());
  const CompiledGraph compiled(graph, targets[target], precision);

  const std::vector<float> actual = compiled.run(input, 2, 450);
  const float largest = largestDifference(expected, std::vector<float>(expected.size()));
  CHECK(largestDifference(actual, expected) <= tolerance * std::max(1.0F, largest));
  for (const auto &[threads, chunk] : {std::pair(1, 450), {2, 1}, {3, 5}, {2, 11}, {1, 40}}) {
    CAPTURE(threads, chunk);
    CHECK(largestDifference(compiled.run(input, threads, chunk), actual) == 0);
  }
}

} // namespace

TEST_CASE("f32 kernels match the interpreter, with the same bits however the work is cut") {
  checkAgainstInterpreter(Encoding::F32, 0, 1e-4);
}

// bf16 keeps 8 bits of each input, key and value, and a graph rounds some tens of times.
TEST_CASE("kernels on the stored encodings match the interpreter") {
  checkAgainstInterpreter(std::nullopt, 100'000, 4e-2);
}

TEST_CASE("bf16 kernels match the interpreter") {
  checkAgainstInterpreter(Encoding::BF16, 200'000, 4e-2);
}

TEST_CASE("q8 kernels match the interpreter") {
  checkAgainstInterpreter(Encoding::Q8, 300'000, 1e-1);
}
