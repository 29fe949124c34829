#include "compiler/codegen/cpu/Machine.h"

#include "runtime/core/Host.h"
#include "runtime/support/Fail.h"

#include "llvm/TargetParser/AArch64TargetParser.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/TargetParser/X86TargetParser.h"

namespace rlxc::cpu {
namespace {

using Offers = llvm::function_ref<bool(llvm::StringRef feature)>;

/// Takes all of the features or none.
bool take(Machine &machine, Offers offers, std::initializer_list<const char *> features) {
  if (!llvm::all_of(features, offers))
    return false;
  llvm::append_range(machine.features, features);
  return true;
}

Machine x86(llvm::StringRef name, Offers offers) {
  Machine machine{.name = name.str(), .architecture = "x86-64", .tuning = name.str()};
  if (!take(machine, offers, {"sse4.2", "popcnt"}))
    rlx::fail("the target {} is too old: the least that is supported is x86-64-v2", machine.name);
  if (!take(machine, offers, {"avx2", "fma", "f16c", "bmi", "bmi2"}))
    return machine;
  machine.lanes = 8;
  if (!take(machine, offers, {"avx512f", "avx512bw", "avx512dq", "avx512vl"})) {
    machine.int8Dot = take(machine, offers, {"avxvnni"});
    return machine;
  }
  machine.lanes = 16;
  machine.registers = 32;
  machine.int8Dot = take(machine, offers, {"avx512vnni"});
  machine.bf16Dot = take(machine, offers, {"avx512bf16"});
  return machine;
}

Machine arm(llvm::StringRef name, llvm::StringRef tuning, bool dotProducts) {
  Machine machine{.name = name.str(),
                  .architecture = "aarch64",
                  .tuning = tuning.str(),
                  .features = {"neon"},
                  .registers = 32,
                  .int8Dot = true};
  if (dotProducts)
    machine.features.emplace_back("dotprod");
  return machine;
}

} // namespace

Machine Machine::named(llvm::StringRef target) {
  if (target == "host") {
    // A virtual machine may hide features that its processor's name implies.
    const llvm::StringRef name = llvm::sys::getHostCPUName();
    if (rlx::hostHasFeature("aarch64"))
      return arm(name, name, rlx::hostHasFeature("dotprod"));
    return x86(name, [](llvm::StringRef feature) { return rlx::hostHasFeature(feature); });
  }
  if (target == "aarch64")
    return arm(target, "generic", /*dotProducts=*/true);
  if (llvm::X86::parseArchX86(target, /*Only64Bit=*/true) != llvm::X86::CK_None) {
    llvm::SmallVector<llvm::StringRef> features;
    llvm::X86::getFeaturesForCPU(target, features);
    llvm::StringMap<bool> implied; // The list leaves out what its members imply.
    for (const llvm::StringRef feature : features) {
      implied[feature] = true;
      llvm::X86::updateImpliedFeatures(feature, true, implied);
    }
    return x86(target, [&](llvm::StringRef name) { return implied.lookup(name); });
  }
  if (const auto processor = llvm::AArch64::parseCpu(target))
    return arm(target, target, processor->getImpliedExtensions()[llvm::AArch64::AEK_DOTPROD]);
  rlx::fail("unknown target '{}'. Use host, x86-64-v2, x86-64-v3, x86-64-v4, aarch64, or one of "
            "LLVM's processor names, such as znver4 or neoverse-n1.",
            target.str());
}

std::vector<Machine> Machine::list(llvm::StringRef targets) {
  llvm::SmallVector<llvm::StringRef> names;
  targets.split(names, ',');
  std::vector<Machine> machines;
  for (const llvm::StringRef name : names) {
    Machine machine = named(name.trim());
    auto isAlike = [&](const Machine &other) { return other.features == machine.features; };
    if (llvm::none_of(machines, isAlike))
      machines.push_back(std::move(machine));
  }
  std::ranges::sort(machines, {}, [](const Machine &machine) {
    return std::pair(-std::ssize(machine.features), machine.name);
  });
  return machines;
}

std::string Machine::triple() const {
  return isArm() ? "aarch64-unknown-linux-gnu" : "x86_64-unknown-linux-gnu";
}

} // namespace rlxc::cpu
