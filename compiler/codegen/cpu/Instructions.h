#pragma once

// The few instructions that LLVM does not find by itself. Where a machine's schedule asks for one
// that its features lack, it is spelled out with the same result (but for subnormal numbers), so a
// processor with AVX2 can check every x86 schedule.

#include "compiler/codegen/Ir.h"
#include "compiler/codegen/cpu/Machine.h"

namespace rlxc::cpu {

/// Fixes a register's value at this point of the code. Left alone, LLVM reorders and regroups the
/// long chains of a tile until they no longer fit in the registers.
ir::Val pin(const Machine &machine, ir::Val vector);

/// One of the two bf16 numbers in each 32-bit lane, as f32.
ir::Val halfOfPairs(ir::Val pairs, int which);

/// Adds two products to each f32 sum. Each 32-bit lane of the operands is two bf16 numbers.
ir::Val dotBf16(const Machine &machine, ir::Val sums, ir::Val a, ir::Val b);

/// Whether the first operand of the 8-bit products below is signed. The second always is.
inline bool multipliesSignedBytes(const Machine &machine) { return machine.isArm(); }

/// Adds four products of bytes to each 32-bit sum. Without Machine::int8Dot, each pair of them
/// must fit in 16 bits.
ir::Val dotBytes(const Machine &machine, ir::Val sums, ir::Val a, ir::Val b);
/// Adds two products of bytes, which must fit in 16 bits together, to each 16-bit sum. The sums
/// wrap around. For machines without int8Dot.
ir::Val dotBytePairs(const Machine &machine, ir::Val sums, ir::Val a, ir::Val b);
/// Adds neighbouring 16-bit lanes, into 32 bits. For machines without int8Dot.
ir::Val widenPairs(const Machine &machine, ir::Val sums);

/// Stores vectors of 32-bit integers, which are all within a byte's range, as consecutive bytes.
void storeAsBytes(const Machine &machine, ir::Val address, const ir::Vals &vectors);

/// Replaces each byte, which is below 16, by `entry` of it.
ir::Val lookUpBytes(const Machine &machine, ir::Val indices, llvm::function_ref<int(int)> entry);

} // namespace rlxc::cpu
