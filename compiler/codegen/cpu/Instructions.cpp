#include "compiler/codegen/cpu/Instructions.h"

using namespace rlxc::ir;

namespace rlxc::cpu {
namespace {

/// Whether the schedule's vectors are really one register each.
bool hasRegisters(const Machine &machine) {
  return machine.lanes == 4 || machine.has(machine.lanes == 8 ? "avx2" : "avx512f");
}

/// An x86 intrinsic, by its names for 128, 256 and 512 bits.
Val byWidth(const Machine &machine, std::array<const char *, 3> names, Type result,
            const Vals &operands) {
  const std::string prefix = "llvm.x86.";
  if (hasRegisters(machine))
    return intrinsic(prefix + names[machine.lanes / 8], result, operands);
  // These all work within 128 bits, so two instructions of half the width do the same.
  Vals halves;
  for (const int half : {0, 1}) {
    Vals parts;
    for (const Val &operand : operands)
      parts.push_back(lanesOf(operand, half * operand.lanes() / 2, operand.lanes() / 2));
    halves.push_back(intrinsic(prefix + names[1], result[result.lanes / 2], parts));
  }
  return permute(halves[0], halves[1], llvm::to_vector(llvm::seq<int64_t>(result.lanes)));
}

Val multiplyBytePairs(const Machine &machine, Val a, Val b) {
  return byWidth(machine, {"ssse3.pmadd.ub.sw.128", "avx2.pmadd.ub.sw", "avx512.pmaddubs.w.512"},
                 i16[2 * machine.lanes], {a, b});
}

} // namespace

Val pin(const Machine &machine, Val vector) {
  if (!hasRegisters(machine))
    return vector;
  const char *constraints = machine.lanes == 16 ? "=v,0" : "=x,0";
  return assembly("", machine.isArm() ? "=w,0" : constraints, vector.type(), {vector});
}

Val halfOfPairs(Val pairs, int which) {
  const Val bits = bitcast(pairs, i32[pairs.lanes()]);
  return bitcast(which == 0 ? bits << 16 : bits & -0x10000, f32[pairs.lanes()]);
}

Val dotBf16(const Machine &machine, Val sums, Val a, Val b) {
  const Type pairs = bf16[2 * machine.lanes];
  if (machine.has("avx512bf16"))
    return intrinsic("llvm.x86.avx512bf16.dpbf16ps.512", sums.type(),
                     {sums, bitcast(a, pairs), bitcast(b, pairs)});
  for (const int which : {1, 0})
    sums = mulAdd(halfOfPairs(a, which), halfOfPairs(b, which), sums);
  return sums;
}

Val dotBytes(const Machine &machine, Val sums, Val a, Val b) {
  if (!machine.int8Dot)
    return sums + widenPairs(machine, multiplyBytePairs(machine, a, b));
  if (machine.has("dotprod"))
    return intrinsic("llvm.aarch64.neon.sdot", sums.type(), {sums, a, b});
  if (machine.has(machine.lanes == 16 ? "avx512vnni" : "avxvnni"))
    return byWidth(machine, {"avx512.vpdpbusd.128", "avx512.vpdpbusd.256", "avx512.vpdpbusd.512"},
                   sums.type(), {sums, a, b});
  // Each product fits in 16 bits.
  const Val products =
      (multipliesSignedBytes(machine) ? convert(a, i16) : zeroExtend(a, i16)) * convert(b, i16);
  const Val words = bitcast(products, i32[2 * machine.lanes]);
  const Val pairs = shiftRightSigned(words << 16, 16) + shiftRightSigned(words, 16);
  for (const int which : {0, 1}) {
    auto source = [&](int64_t lane) { return 2 * lane + which; };
    sums = sums + permute(pairs, pairs, llvm::map_to_vector(llvm::seq(machine.lanes), source));
  }
  return sums;
}

Val dotBytePairs(const Machine &machine, Val sums, Val a, Val b) {
  if (machine.lanes == 4 || !hasRegisters(machine))
    return sums + multiplyBytePairs(machine, a, b);
  // A tile has hardly a register to spare, and fits only if each sum stays where it is.
  const Val products = assembly("vpmaddubsw $2, $1, $0", "=v,v,v", sums.type(), {a, b});
  return assembly("vpaddw $2, $0, $0", "=v,0,v", sums.type(), {sums, products});
}

Val widenPairs(const Machine &machine, Val sums) {
  return byWidth(machine, {"sse2.pmadd.wd", "avx2.pmadd.wd", "avx512.pmaddw.d.512"},
                 i32[machine.lanes], {sums, splat(1, sums.type())});
}

void storeAsBytes(const Machine &machine, Val address, const Vals &vectors) {
  if (machine.lanes != 8 || !hasRegisters(machine) || vectors.size() % 4 != 0) {
    for (const auto [index, vector] : llvm::enumerate(vectors))
      store(address + index * machine.lanes, convert(vector, i8));
    return;
  }
  // AVX2 has no truncation. It narrows within each half of a register, which is undone at the end.
  for (size_t first = 0; first < vectors.size(); first += 4) {
    auto words = [&](size_t index) {
      return intrinsic("llvm.x86.avx2.packssdw", i16[16], {vectors[index], vectors[index + 1]});
    };
    const Val bytes = intrinsic("llvm.x86.avx2.packsswb", i8[32], {words(first), words(first + 2)});
    const Val steps = bitcast(bytes, i32[8]);
    store(address + first * 8, permute(steps, steps, {0, 4, 1, 5, 2, 6, 3, 7}));
  }
}

Val lookUpBytes(const Machine &machine, Val indices, llvm::function_ref<int(int)> entry) {
  const Val entries = fromLanes(indices.type(), [&](int lane) { return entry(lane % 16); });
  if (machine.isArm())
    return intrinsic("llvm.aarch64.neon.tbl1", indices.type(), {entries, indices});
  return byWidth(machine, {"ssse3.pshuf.b.128", "avx2.pshuf.b", "avx512.pshuf.b.512"},
                 indices.type(), {entries, indices});
}

} // namespace rlxc::cpu
