#include "passes/Pipeline.h"

#include "mlir/Pass/Pass.h"

namespace rlxc::passes {

std::vector<std::unique_ptr<mlir::Pass>> createPipeline(std::optional<hir::Encoding> precision) {
  std::vector<std::unique_ptr<mlir::Pass>> passes;
  passes.push_back(createRaiseSoftcap());
  passes.push_back(createFoldScales());
  passes.push_back(createMergeMatmuls());
  passes.push_back(createNarrowRows());
  passes.push_back(createChooseEncodings(precision));
  passes.push_back(createFuse());
  passes.push_back(createMergeKernels());
  return passes;
}

} // namespace rlxc::passes
