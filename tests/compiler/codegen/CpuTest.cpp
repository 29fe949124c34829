#include "runtime/core/Host.h"
#include "tests/compiler/codegen/CompiledGraph.h"

#include "mlir/Parser/Parser.h"

#include <catch2/catch.hpp>

#include <random>

using namespace rlxc;
using namespace rlxc::testing;
using hir::Encoding;

namespace {

/// RLX_SEEDS widens the search beyond what is quick.
uint32_t seedCount() {
  const char *text = std::getenv("RLX_SEEDS");
  return text ? std::stoul(text) : 2;
}

/// One machine for each schedule. If the host lacks its instructions, they are spelled out.
std::vector<cpu::Machine> machines() {
  const cpu::Machine host = cpu::Machine::named("host");
  if (!host.has("avx2"))
    return {host};
  std::vector<cpu::Machine> all;
  for (const char *name :
       {"x86-64-v2", "x86-64-v3", "alderlake", "x86-64-v4", "cascadelake", "znver4"}) {
    cpu::Machine &machine = all.emplace_back(cpu::Machine::named(name));
    std::erase_if(machine.features, std::not_fn(rlx::hostHasFeature));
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
  const RandomRows input = randomRows(seed, graph, seed % 2 ? 400 : 30);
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

/// Multiplies each of 80 unit vectors by all of them, so each also meets itself. After rotation
/// they have from one to all of their numbers at full size, with one sign or mixed ones.
RandomGraph selfProducts(mlir::MLIRContext &context, const std::string &encoding) {
  constexpr const char *kText = R"(
    !table = tensor<80x64xf32>
    !packed = tensor<80x64xf32, #hir.encoding<{0}>>
    !input = tensor<?x64xf32, #hir.encoding<{0}>>
    func.func @forward(%rows: !hir.rows, %asked: !hir.rows) -> tensor<?x80xf32> {{
      %table = hir.weight "table" stored <f32> : !table
      %packed = hir.encode %table : !table -> !packed
      %x = hir.embedding %asked, %table : !table -> tensor<?x64xf32>
      %input = hir.encode %x : tensor<?x64xf32> -> !input
      %y = hir.matmul %input, %packed : (!input, !packed) -> tensor<?x80xf32>
      return %y : tensor<?x80xf32>
    }})";
  RandomGraph graph{
      mlir::parseSourceString<mlir::ModuleOp>(fmt::format(kText, encoding), &context)};
  REQUIRE(graph.module);
  graph.vocabulary = graph.outputs = 80;
  std::mt19937 random(1);
  std::vector<float> &table = graph.weights["table"];
  table.resize(size_t{80} * 64);
  for (int row = 1; row < 80; ++row) { // The first stays zero.
    const int count = row < 40 ? 1 << row % 7 : 1 + random() % 64;
    for (int index = 0; index < count; ++index) {
      // The first two of every four go to the same 16-bit sum.
      const unsigned place = (index / 2 * 4 + index % 2 + index / 32 * 2) % 64;
      const float value =
          (row % 3 == 0 || (row % 3 == 1 && random() % 2) ? -1 : 1) / std::sqrt(count);
      for (unsigned column = 0; column < 64; ++column)
        table[row * 64 + column] += std::popcount(place & column) % 2 ? -value / 8 : value / 8;
    }
  }
  return graph;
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

// Inputs and weights keep about 7 bits each.
TEST_CASE("q8 kernels match the interpreter") {
  checkAgainstInterpreter(Encoding::Q8, 300'000, 1e-1);
}

TEST_CASE("integer sums do not overflow on the inputs that make them largest") {
  const auto [encoding, tolerance] =
      GENERATE(table<std::string, float>({{"q8", 0.01}, {"q6", 0.02}, {"q4", 0.06}}));
  const std::vector<cpu::Machine> targets = machines();
  const size_t target = GENERATE_COPY(range(size_t{0}, targets.size()));
  CAPTURE(encoding, targets[target].name);
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  context.loadDialect<hir::HirDialect, mlir::func::FuncDialect>();
  const RandomGraph graph = selfProducts(context, encoding);
  RandomRows input;
  for (int32_t token = 0; token < graph.vocabulary; ++token) {
    input.rows.push_back({token, 0, token, token + 1});
    input.asked.push_back(token);
  }
  const CompiledGraph compiled(graph, targets[target], std::nullopt);
  const std::vector<float> actual = compiled.run(input, 2, 100);
  CHECK(largestDifference(actual, interpreter::run(*graph.module, input.rows, input.asked,
                                                   graph.reader())) < tolerance);
  for (const size_t chunk : {1, 2, 3, 4, 11})
    CHECK(largestDifference(compiled.run(input, 2, chunk), actual) == 0);
}
