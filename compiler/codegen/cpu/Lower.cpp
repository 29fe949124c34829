#include "compiler/codegen/cpu/Backend.h"
#include "runtime/support/Fail.h"

#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/ReconcileUnrealizedCasts/ReconcileUnrealizedCasts.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/UBToLLVM/UBToLLVM.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVMPass.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"

#include <mutex>

namespace rlxc::cpu {
namespace {

/// The schedules have already unrolled and vectorised, so LLVM is asked only to tidy up.
constexpr llvm::StringLiteral kOptimisations =
    "function(early-cse<memssa>,instcombine<no-verify-fixpoint>,simplifycfg,"
    "loop-mssa(loop-rotate,licm,indvars,loop-deletion),gvn,instcombine<no-verify-fixpoint>,"
    "simplifycfg,adce)";

std::unique_ptr<llvm::Module> translate(mlir::ModuleOp kernels, llvm::LLVMContext &context) {
  mlir::PassManager passes(kernels.getContext());
  passes.addPass(mlir::createSCFToControlFlowPass());
  passes.addPass(mlir::createConvertVectorToLLVMPass());
  passes.addPass(mlir::createArithToLLVMConversionPass());
  passes.addPass(mlir::createConvertControlFlowToLLVMPass());
  passes.addPass(mlir::createUBToLLVMConversionPass());
  passes.addPass(mlir::createReconcileUnrealizedCastsPass());
  mlir::registerBuiltinDialectTranslation(*kernels.getContext());
  mlir::registerLLVMDialectTranslation(*kernels.getContext());
  std::unique_ptr<llvm::Module> module;
  if (mlir::succeeded(passes.run(kernels)))
    module = mlir::translateModuleToLLVMIR(kernels, context, "kernels");
  if (!module)
    rlx::fail("internal error: the generated kernels are not valid");
  return module;
}

std::unique_ptr<llvm::TargetMachine> createTargetMachine(const Machine &machine) {
  static std::once_flag registered;
  std::call_once(registered, [] {
    llvm::InitializeAllTargetInfos();
    llvm::InitializeAllTargets();
    llvm::InitializeAllTargetMCs();
    llvm::InitializeAllAsmPrinters();
    llvm::InitializeAllAsmParsers();
  });
  const llvm::Triple triple(machine.triple());
  std::string problem;
  const llvm::Target *target = llvm::TargetRegistry::lookupTarget(triple, problem);
  if (!target)
    rlx::fail("this LLVM cannot compile for {}: {}", machine.name, problem);
  llvm::TargetOptions options;
  options.AllowFPOpFusion = llvm::FPOpFusion::Strict;
  return std::unique_ptr<llvm::TargetMachine>(target->createTargetMachine(
      triple, machine.isArm() ? "generic" : "x86-64", "+" + llvm::join(machine.features, ",+"),
      options, llvm::Reloc::PIC_));
}

void optimise(llvm::Module &module, llvm::TargetMachine &target) {
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager components;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder(&target);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(components);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, components, modules);
  llvm::ModulePassManager passes;
  llvm::cantFail(builder.parsePassPipeline(passes, kOptimisations));
  passes.run(module, modules);
}

} // namespace

std::string lower(mlir::ModuleOp kernels, const Machine &machine, CodeForm form) {
  llvm::LLVMContext context;
  const std::unique_ptr<llvm::Module> module = translate(kernels, context);
  const std::unique_ptr<llvm::TargetMachine> target = createTargetMachine(machine);
  module->setTargetTriple(target->getTargetTriple());
  module->setDataLayout(target->createDataLayout());
  for (llvm::Function &function : *module) {
    if (function.isDeclaration())
      continue;
    function.setDoesNotThrow();
    function.addFnAttr("no-builtins");
    function.addFnAttr("tune-cpu", machine.tuning);
    // Without these, LLVM splits 512-bit vectors in two when it tunes for Intel's processors.
    function.addFnAttr("prefer-vector-width", std::to_string(machine.lanes * 32));
    function.addFnAttr("min-legal-vector-width", std::to_string(machine.lanes * 32));
  }
  optimise(*module, *target);

  llvm::SmallString<0> bytes;
  llvm::raw_svector_ostream out(bytes);
  if (form == CodeForm::Llvm) {
    out << *module;
    return std::string(bytes);
  }
  const bool assembly = form == CodeForm::Assembly;
  llvm::legacy::PassManager passes;
  target->addPassesToEmitFile(passes, out, nullptr,
                              assembly ? llvm::CodeGenFileType::AssemblyFile
                                       : llvm::CodeGenFileType::ObjectFile);
  passes.run(*module);
  return assembly ? std::string(bytes) : linkSharedObject(bytes);
}

} // namespace rlxc::cpu
