// RUN: rlx-opt %s --fuse | FileCheck %s

!x = tensor<?x4xf32>
!wide = tensor<?x8xf32>
!cache = !hir.cache<1, 4, f32>

// CHECK-LABEL: @forward
// CHECK-NEXT: %[[W:.*]] = hir.weight "w"
// CHECK-NEXT: %[[G:.*]] = hir.weight "gain"
// CHECK-NEXT: %[[X:.*]] = hir.dispatch @[[FIRST:.*]][%arg0] (%[[W]], %[[G]])
// CHECK-NEXT: %[[H:.*]] = hir.dispatch @[[GATED:.*]][%arg0] (%[[X]], %[[W]])
// CHECK-NEXT: %[[C:.*]] = hir.dispatch @[[STORE:.*]][%arg0] (%[[H]])
// CHECK-NEXT: %[[A:.*]] = hir.dispatch @[[ATTEND:.*]][%arg1] (%[[H]], %[[C]])
// CHECK-NEXT: return %[[A]]
func.func @forward(%rows: !hir.rows, %asked: !hir.rows) -> !x {
  %w = hir.weight "w" stored<f32> : tensor<8x4xf32>
  %gain = hir.weight "gain" stored<f32> : tensor<4xf32>

  // Row ops share a kernel, which holds its own scalars.
  // CHECK: private @[[FIRST]](
  // CHECK-NEXT: hir.scalar
  // CHECK-NEXT: hir.embedding
  // CHECK-NEXT: hir.mul
  // CHECK-NEXT: hir.rms_norm
  // CHECK-NEXT: return
  %e = hir.embedding %rows, %w : tensor<8x4xf32> -> !x
  %two = hir.scalar 2.0 : tensor<f32>
  %scaled = hir.mul %e, %two : !x, tensor<f32>
  %x = hir.rms_norm %scaled, %gain epsilon 0.0 : !x, tensor<4xf32>

  // A matmul takes the ops that combine its halves.
  // CHECK: private @[[GATED]](
  // CHECK-NEXT: hir.matmul
  // CHECK-NEXT: hir.slice
  // CHECK-NEXT: hir.slice
  // CHECK-NEXT: hir.activation
  // CHECK-NEXT: hir.mul
  // CHECK-NEXT: return
  %both = hir.matmul %x, %w : (!x, tensor<8x4xf32>) -> !wide
  %gate = hir.slice %both at 0 : !wide -> !x
  %up = hir.slice %both at 4 : !wide -> !x
  %open = hir.activation silu %gate : !x
  %h = hir.mul %open, %up : !x, !x

  // CHECK: private @[[STORE]](
  // CHECK-NEXT: = hir.cache
  // CHECK-NEXT: return
  %c = hir.cache %rows, %h, %h : !x -> !cache

  // Attention takes the pick of its queries.
  // CHECK: private @[[ATTEND]](
  // CHECK-NEXT: hir.pick
  // CHECK-NEXT: hir.attention
  // CHECK-NEXT: return
  %q = hir.pick %asked, %h : !x
  %a = hir.attention %asked, %q, %c : !x, !cache
  return %a : !x
}
