// RUN: rlx-opt %s --fuse | FileCheck %s

!x = tensor<?x128xf32>
!q = tensor<?x128xf32, #hir.encoding<q8>>

// Attention quantizes its own result if a head is whole groups of 64. Otherwise a kernel follows.
// CHECK-LABEL: func.func private @attention(
// CHECK-NEXT: hir.attention
// CHECK-NEXT: hir.encode
// CHECK-LABEL: func.func private @attention_0(
// CHECK-NEXT: hir.attention
// CHECK-NEXT: return
// CHECK-LABEL: func.func private @copy(
// CHECK-NEXT: hir.encode
func.func @forward(%rows: !hir.rows, %asked: !hir.rows) -> (!q, !q) {
  %table = hir.weight "table" stored<f32> : tensor<4x128xf32>
  %x = hir.embedding %rows, %table : tensor<4x128xf32> -> !x
  %wide = hir.cache %rows, %x, %x : !x -> !hir.cache<2, 64, bf16>
  %narrow = hir.cache %rows, %x, %x : !x -> !hir.cache<4, 32, bf16>
  %a = hir.attention %rows, %x, %wide : !x, !hir.cache<2, 64, bf16>
  %qa = hir.encode %a : !x -> !q
  %b = hir.attention %rows, %x, %narrow : !x, !hir.cache<4, 32, bf16>
  %qb = hir.encode %b : !x -> !q
  return %qa, %qb : !q, !q
}
