#pragma once

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringRef.h"

#include <string>
#include <vector>

namespace rlxc::cpu {

/// What the schedules know of a processor.
struct Machine {
  /// As the user knows it: a level such as "x86-64-v3", or one of LLVM's processors.
  std::string name;
  /// "x86-64" or "aarch64".
  std::string architecture;
  /// The processor whose timings LLVM schedules for. It enables no instruction.
  std::string tuning;
  /// Every extension that the code may use, and so all that the runtime checks.
  std::vector<std::string> features;

  /// The f32 numbers in a vector register.
  int lanes = 4;
  int registers = 16;
  /// Whether bf16 products go through a dot instruction, on inputs rounded to bf16.
  bool bf16Dot = false;
  /// Whether one instruction adds four 8-bit products to a 32-bit sum. If not, x86 adds them in
  /// pairs to 16-bit sums.
  bool int8Dot = false;

  /// Fails on a name that is not a supported target.
  static Machine named(llvm::StringRef target);
  /// The machines of a comma list, the most capable first. Of those with equal features, which
  /// would run on the same processors, only the first is kept.
  static std::vector<Machine> list(llvm::StringRef targets);

  bool has(llvm::StringRef feature) const { return llvm::is_contained(features, feature); }
  bool isArm() const { return architecture == "aarch64"; }
  std::string triple() const;
};

} // namespace rlxc::cpu
