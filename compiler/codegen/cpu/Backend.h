#pragma once

#include "compiler/codegen/cpu/Kernel.h"

namespace rlxc::cpu {

enum class CodeForm { Llvm, Assembly, SharedObject };

struct Code {
  /// In the order of the module's kernels, and then the head's screen if it has one.
  std::vector<KernelInfo> kernels;
  std::string bytes;
};

/// Generates the kernels of a fused module.
Code generateCode(mlir::ModuleOp fused, const hir::Interface &interface, Target &target,
                  CodeForm form);

/// Takes a module of kernels through LLVM.
std::string lower(mlir::ModuleOp kernels, const Machine &machine, CodeForm form);

/// Links an object file, alone, into a shared object.
std::string linkSharedObject(llvm::StringRef object);

} // namespace rlxc::cpu
