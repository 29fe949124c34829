// RUN: rlx-opt %s --merge-matmuls --choose-encodings=precision=q4 --fuse | FileCheck %s

!x = tensor<?x4xf32>
!v = tensor<4xf32>
!w = tensor<4x4xf32>
!all = tensor<16x4xf32>
!pieces = tensor<?x8xf32>

// The router keeps f32 and a matmul of its own, though another has the same input.
// CHECK-LABEL: func.func private @matmul_4x4_sigmoid(
// CHECK-NEXT: hir.matmul {{.*}} #hir.encoding<f32>
//
// Gate and up share a kernel with what combines them.
// CHECK-LABEL: func.func private @experts_4x4_silu(
// CHECK-NEXT: hir.expert_matmul {{.*}} (tensor<?x4xf32, #hir.encoding<q4>>
// CHECK-NEXT: hir.expert_matmul
// CHECK-NEXT: hir.activation
// CHECK-NEXT: hir.mul
// CHECK-NEXT: return
//
// An input with a piece for each expert comes plain.
// CHECK-LABEL: func.func private @experts_4x4(
// CHECK-NEXT: hir.expert_matmul {{.*}} (tensor<?x8xf32>, tensor<16x4xf32, #hir.encoding<q4>>
func.func @forward(%rows: !hir.rows, %asked: !hir.rows) -> !x {
  %router = hir.weight "router" stored<bf16> : !w
  %shared = hir.weight "shared" stored<bf16> : !w
  %bias = hir.weight "bias" stored<f32> : !v
  %gate = hir.weight "gate" stored<bf16> : !all
  %up = hir.weight "up" stored<bf16> : !all
  %down = hir.weight "down" stored<bf16> : !all
  %x = hir.input %rows -> !x
  %logits = hir.matmul %x, %router : (!x, !w) -> !x
  %scores = hir.activation sigmoid %logits : !x
  %routes = hir.route normalized %scores, %bias, %bias groups 1 kept 1 : (!x, !v, !v) -> !x
  %s = hir.matmul %x, %shared : (!x, !w) -> !x
  %g = hir.expert_matmul %x, %gate, %routes experts 4 : (!x, !all, !x) -> !pieces
  %u = hir.expert_matmul %x, %up, %routes experts 4 : (!x, !all, !x) -> !pieces
  %a = hir.activation silu %g : !pieces
  %h = hir.mul %a, %u : !pieces, !pieces
  %d = hir.expert_matmul %h, %down, %routes experts 4 : (!pieces, !all, !x) -> !pieces
  %c = hir.combine %d, %routes : (!pieces, !x) -> !x
  %y = hir.add %c, %s : !x, !x
  return %y : !x
}
