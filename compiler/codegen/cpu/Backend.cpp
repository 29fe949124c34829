#include "compiler/codegen/cpu/Backend.h"

namespace rlxc::cpu {

static void schedule(Kernel &kernel, const std::optional<Screen> &screen) {
  for (mlir::Operation &op : kernel.body()) {
    if (auto matmul = mlir::dyn_cast<hir::MatmulOp>(op))
      return scheduleMatmul(kernel, matmul, /*selectable=*/screen && screen->matmul == matmul);
    if (mlir::isa<hir::ExpertMatmulOp>(op))
      return scheduleExperts(kernel);
    if (auto attention = mlir::dyn_cast<hir::AttentionOp>(op))
      return scheduleAttention(kernel, attention);
  }
  scheduleRows(kernel);
}

Code generateCode(mlir::ModuleOp fused, const hir::Interface &interface, Target &target,
                  CodeForm form) {
  const Machine &machine = target.machine;
  // The kernels' IR shares nothing with the model's, so variants can be made side by side.
  mlir::MLIRContext kernelContext(mlir::MLIRContext::Threading::DISABLED);
  const ir::Program program(kernelContext,
                            {.fusedMulAdd = machine.isArm() || machine.has("fma"),
                             .halfConversion = machine.isArm() || machine.has("f16c")});
  const std::optional<Screen> screen = Screen::of(fused, interface);
  Code code;
  for (auto function : fused.getOps<mlir::func::FuncOp>()) {
    if (function.isPublic())
      continue;
    Kernel kernel(target, function, interface);
    schedule(kernel, screen);
    code.kernels.push_back(kernel.info);
  }
  if (screen) {
    Kernel kernel(target, hir::kernelOf(screen->dispatch), interface);
    kernel.info.name = "screen";
    scheduleScreen(kernel, *screen);
    code.kernels.push_back(kernel.info);
  }
  code.bytes = lower(*program.module, machine, form);
  return code;
}

} // namespace rlxc::cpu
