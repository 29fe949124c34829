// Reads `hir`, runs the passes that the command line names, and prints the result.

#include "passes/Pipeline.h"

#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassRegistry.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "mlir/Transforms/Passes.h"

int main(int argc, char **argv) {
  const auto pipeline = [] { return rlxc::passes::createPipeline(std::nullopt); };
  for (size_t i = 0; i < pipeline().size(); ++i)
    mlir::registerPass([=] { return std::move(pipeline()[i]); });

  mlir::registerCanonicalizerPass();

  mlir::DialectRegistry registry;
  rlxc::hir::registerDialects(registry);
  return mlir::asMainReturnCode(mlir::MlirOptMain(argc, argv, "rlx-opt\n", registry));
}
