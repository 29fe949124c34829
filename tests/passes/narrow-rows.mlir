// RUN: rlx-opt %s --split-input-file --narrow-rows | FileCheck %s

// CHECK-LABEL: @forward
// CHECK-SAME: (%[[ROWS:.*]]: !hir.rows, %[[ASKED:.*]]: !hir.rows)
// CHECK-NEXT: %[[W:.*]] = hir.weight
// CHECK-NEXT: %[[X:.*]] = hir.embedding %[[ROWS]]
// CHECK-NEXT: %[[K:.*]] = hir.matmul %[[X]]
// CHECK-NEXT: %[[Q:.*]] = hir.activation tanh %[[K]]
// CHECK-NEXT: %[[C:.*]] = hir.cache %[[ROWS]], %[[K]], %[[K]]
// CHECK-NEXT: %[[PQ:.*]] = hir.pick %[[ASKED]], %[[Q]]
// CHECK-NEXT: %[[A:.*]] = hir.attention %[[ASKED]], %[[PQ]], %[[C]]
// CHECK-NEXT: %[[P1:.*]] = hir.pick %[[ASKED]], %[[X]]
// CHECK-NEXT: %[[S:.*]] = hir.add %[[P1]], %[[A]]
// CHECK-NEXT: %[[H:.*]] = hir.matmul %[[S]], %[[W]]
// CHECK-NEXT: %[[P2:.*]] = hir.pick %[[ASKED]], %[[X]]
// CHECK-NEXT: %[[Y:.*]] = hir.mul %[[H]], %[[P2]]
// CHECK-NEXT: return %[[Y]]
!x = tensor<?x4xf32>
!w = tensor<4x4xf32>
func.func @forward(%rows: !hir.rows, %asked: !hir.rows) -> !x {
  %w = hir.weight "w" stored<f32> : !w
  %x = hir.embedding %rows, %w : !w -> !x
  %k = hir.matmul %x, %w : (!x, !w) -> !x
  %q = hir.activation tanh %k : !x
  %c = hir.cache %rows, %k, %k : !x -> !hir.cache<1, 4, f32>
  %a = hir.attention %rows, %q, %c : !x, !hir.cache<1, 4, f32>
  %s = hir.add %x, %a : !x, !x
  %h = hir.matmul %s, %w : (!x, !w) -> !x
  %y = hir.mul %h, %x : !x, !x
  %p = hir.pick %asked, %y : !x
  return %p : !x
}

// -----

// A result over all rows keeps them.
// CHECK-LABEL: @forward
// CHECK-NOT: hir.pick
!x = tensor<?x4xf32>
!w = tensor<4x4xf32>
func.func @forward(%rows: !hir.rows, %asked: !hir.rows) -> !x {
  %w = hir.weight "w" stored<f32> : !w
  %x = hir.embedding %rows, %w : !w -> !x
  %y = hir.matmul %x, %w : (!x, !w) -> !x
  return %y : !x
}

// -----

// With no anchor to narrow, the pick stays.
// CHECK-LABEL: @forward
// CHECK: hir.embedding %arg0
// CHECK-NEXT: hir.pick %arg1
!x = tensor<?x4xf32>
func.func @forward(%rows: !hir.rows, %asked: !hir.rows) -> !x {
  %w = hir.weight "w" stored<f32> : tensor<4x4xf32>
  %x = hir.embedding %rows, %w : tensor<4x4xf32> -> !x
  %p = hir.pick %asked, %x : !x
  return %p : !x
}
