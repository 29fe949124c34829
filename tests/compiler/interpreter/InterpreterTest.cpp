#include "compiler/import/Checkpoint.h"
#include "models/Models.h"
#include "passes/Pipeline.h"
#include "runtime/support/Json.h"
#include "runtime/tensors/Safetensors.h"
#include "tests/support/RandomGraph.h"

#include "mlir/Parser/Parser.h"
#include "mlir/Pass/PassManager.h"

#include <catch2/catch.hpp>

#include <cstring>

using namespace rlxc;
using Catch::Contains;
using interpreter::Row;
using Floats = std::vector<float>;

namespace {

template <class T> std::vector<T> readTensor(const std::filesystem::path &path, const char *name) {
  const std::string file = rlx::readFile(path, 1 << 24);
  const rlx::Bytes all(reinterpret_cast<rlx::Bytes::pointer>(file.data()), file.size());
  const rlx::Bytes bytes = rlx::parseSafetensors(all, path.string()).at(name).bytes;
  std::vector<T> numbers(bytes.size() / sizeof(T));
  std::memcpy(numbers.data(), bytes.data(), bytes.size());
  return numbers;
}

/// A graph that starts with `%x`, the embedding of token t as (2t + 1, 2t + 2), for t below 8.
class Snippet {
public:
  explicit Snippet(const std::string &body) {
    context_.loadDialect<hir::HirDialect, mlir::func::FuncDialect>();
    module_ = mlir::parseSourceString<mlir::ModuleOp>(R"(
      !x = tensor<?x2xf32>
      func.func @forward(%rows: !hir.rows, %asked: !hir.rows) -> !x {
        %table = hir.weight "table" stored<f32> : tensor<8x2xf32>
        %x = hir.embedding %rows, %table : tensor<8x2xf32> -> !x
      )" + body + "\n return %y : !x }",
                                                      &context_);
    REQUIRE(module_);
  }

  Floats run(const std::vector<Row> &rows, const std::vector<int32_t> &asked = {}) const {
    return interpreter::run(*module_, rows, asked, [](std::string_view) {
      Floats table(16);
      std::iota(table.begin(), table.end(), 1.0F);
      return table;
    });
  }

private:
  mlir::MLIRContext context_{mlir::MLIRContext::Threading::DISABLED};
  mlir::OwningOpRef<mlir::ModuleOp> module_;
};

/// With queries of zero, attention gives the mean of the values that a row sees.
Floats meanOfVisible(const std::string &options, const std::vector<Row> &rows) {
  const Floats both = Snippet(R"(
    %zero = hir.scalar 0.0 : tensor<f32>
    %q = hir.mul %x, %zero : !x, tensor<f32>
    %c = hir.cache %rows, %x, %x : !x -> !hir.cache<1, 2, f32>
    %y = hir.attention %rows, %q, %c )" +
                              options + " : !x, !hir.cache<1, 2, f32>")
                          .run(rows);
  Floats first;
  for (size_t i = 0; i < both.size(); i += 2)
    first.push_back(both[i]);
  return first;
}

} // namespace

TEST_CASE("models give the logits of transformers, before and after the passes") {
  const std::string name = GENERATE("gemma1", "gemma2", "gemma3", "gemma3-long",
                                    "gemma3-old-config", "gemma4-edge", "gemma4-moe", "llama");
  CAPTURE(name);
  const auto folder = std::filesystem::path(RLX_TESTS_DIR) / "data" / name;
  const Checkpoint checkpoint = Checkpoint::open(folder / "model");
  const auto describe = [&](std::string_view tensor) -> std::optional<models::TensorInfo> {
    const auto found = checkpoint.tensors().find(tensor);
    if (found == checkpoint.tensors().end())
      return std::nullopt;
    return models::TensorInfo{found->second.shape, hir::Encoding::F32};
  };
  const auto read = [&](std::string_view tensor) {
    const StoredTensor &stored = checkpoint.tensors().at(std::string(tensor));
    Floats numbers(mlir::ShapedType::getNumElements(stored.shape));
    stored.readNumbers(0, numbers);
    return numbers;
  };
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  const models::Model model = models::buildModel(context, checkpoint.config(), describe);

  // The start of a long case is enough to pass its window, and keeps the test quick.
  const auto tokens = readTensor<int64_t>(folder / "input.safetensors", "input_ids");
  const int32_t step = rlx::readJsonObject(folder / "case.json").at("row_step");
  std::vector<Row> rows;
  std::vector<int32_t> asked;
  for (int32_t i = 0; i < std::min<int32_t>(tokens.size(), 300); ++i) {
    rows.push_back({static_cast<int32_t>(tokens[i]), 0, i, i + 1});
    if (i % step == 0)
      asked.push_back(i);
  }
  Floats expected = readTensor<float>(folder / "expected.safetensors", "logits");
  expected.resize(asked.size() * checkpoint.config().at("vocab_size").get<size_t>());
  const auto error = [&] {
    return testing::largestDifference(interpreter::run(*model.module, rows, asked, read), expected);
  };
  CHECK(error() < 2e-5F);

  mlir::PassManager manager(&context);
  for (auto &pass : passes::createPipeline(std::nullopt))
    manager.addPass(std::move(pass));
  REQUIRE(mlir::succeeded(manager.run(*model.module)));
  CHECK(error() < 2e-5F);
}

TEST_CASE("a row sees one range of its own sequence") {
  // The values are 1, 3, 5 and 7 in one sequence, whose middle two are a span, and 15 in another.
  const std::vector<Row> rows = {
      {0, 0, 0, 1}, {7, 1, 0, 1}, {1, 0, 1, 3}, {2, 0, 2, 3}, {3, 0, 3, 4}};
  CHECK(meanOfVisible("", rows) == Floats{1, 15, 2, 3, 4});
  CHECK(meanOfVisible("window 1", rows) == Floats{1, 15, 3, 5, 7});
  CHECK(meanOfVisible("window 2", rows) == Floats{1, 15, 2, 4, 6});
  CHECK(meanOfVisible("look_ahead", rows) == Floats{1, 15, 3, 3, 4});
  CHECK(meanOfVisible("window 1 look_ahead", rows) == Floats{1, 15, 4, 5, 7});
}

TEST_CASE("rope keeps the elements past its angles") {
  // Columns 0 to 3 of %wide are 5, 11, 17 and 23, and position 1 turns the first two by π/2.
  const std::string turned = R"(
    %wide = hir.matmul %x, %table : (!x, tensor<8x2xf32>) -> tensor<?x8xf32>
    %angles = hir.rotation %rows array<f32: 1.57079633> -> !x
    %turned = hir.rope %wide, %angles head 4 : tensor<?x8xf32>, !x
    %y = hir.slice %turned at )";
  const auto columns = [&](const std::string &offset) {
    return Snippet(turned + offset + " : tensor<?x8xf32> -> !x").run({{0, 0, 1, 2}});
  };
  CHECK(testing::largestDifference(columns("0"), Floats{-11, 5}) < 1e-5F);
  CHECK(columns("2") == Floats{17, 23});
}

TEST_CASE("constants are computed in f32") {
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  context.loadDialect<hir::HirDialect>();
  const auto module = mlir::parseSourceString<mlir::ModuleOp>(R"(
    %w = hir.weight "w" stored<f32> : tensor<1x2xf32>
    %one = hir.scalar 1.0 : tensor<f32>
    %sum = hir.add %w, %one : tensor<1x2xf32>, tensor<f32>
    %product = hir.mul %sum, %w : tensor<1x2xf32>, tensor<1x2xf32>
    %both = hir.stack %product, %w : (tensor<1x2xf32>, tensor<1x2xf32>) -> tensor<2x2xf32>)",
                                                              &context);
  REQUIRE(module);
  const mlir::Value both = module.get().getBody()->back().getResult(0);
  CHECK(interpreter::evaluateConstant(both, [](auto) { return Floats{1e-8F, 0.3F}; }) ==
        Floats{1e-8F, (0.3F + 1) * 0.3F, 1e-8F, 0.3F});
  CHECK_THROWS_WITH(interpreter::evaluateConstant(both, [](auto) { return Floats{1}; }),
                    "tensor w holds 1 numbers, not 2");
}

TEST_CASE("rows are picked and checked") {
  const std::vector<Row> rows = {{0, 0, 0, 1}, {1, 0, 1, 2}, {2, 0, 2, 3}};
  const Snippet pick("%y = hir.pick %asked, %x : !x");
  CHECK(pick.run(rows, {0, 2}) == Floats{1, 2, 5, 6});
  CHECK(pick.run(rows, {}).empty());
  CHECK_THROWS_WITH(pick.run(rows, {2, 0}), Contains("must ascend"));
  CHECK_THROWS_WITH(pick.run(rows, {3}), Contains("must ascend"));
  CHECK_THROWS_WITH(pick.run({{8, 0, 0, 1}}), Contains("token id 8"));
  const Snippet mixed("%p = hir.pick %asked, %x : !x\n %y = hir.add %p, %x : !x, !x");
  CHECK_THROWS_WITH(mixed.run(rows, {1}), "an operand of hir.add has the wrong rows");
}
