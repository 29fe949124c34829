// RUN: rlx-opt %s --merge-matmuls | FileCheck %s

!x = tensor<?x4xf32>
!y = tensor<?x2xf32>

// The weight that is stored as f32 stays apart, and so does the matmul with another input.
// CHECK-LABEL: @forward
// CHECK-NEXT: %[[Q:.*]] = hir.weight "q"
// CHECK-NEXT: %[[V:.*]] = hir.weight "v"
// CHECK-NEXT: %[[W:.*]] = hir.stack %[[Q]], %[[V]] {{.*}} -> tensor<6x4xf32>
// CHECK-NEXT: %[[M:.*]] = hir.matmul %arg0, %[[W]] {{.*}} -> tensor<?x6xf32>
// CHECK-NEXT: %[[A:.*]] = hir.slice %[[M]] at 0 {{.*}} -> tensor<?x4xf32>
// CHECK-NEXT: %[[K:.*]] = hir.weight "k"
// CHECK-NEXT: %[[B:.*]] = hir.matmul %arg0, %[[K]]
// CHECK-NEXT: %[[C:.*]] = hir.slice %[[M]] at 4 {{.*}} -> tensor<?x2xf32>
// CHECK-NEXT: %[[D:.*]] = hir.matmul %[[A]], %[[V]]
// CHECK-NEXT: return %[[B]], %[[C]], %[[D]]
func.func @forward(%x: !x) -> (!y, !y, !y) {
  %q = hir.weight "q" stored<bf16> : tensor<4x4xf32>
  %a = hir.matmul %x, %q : (!x, tensor<4x4xf32>) -> !x
  %k = hir.weight "k" stored<f32> : tensor<2x4xf32>
  %b = hir.matmul %x, %k : (!x, tensor<2x4xf32>) -> !y
  %v = hir.weight "v" stored<bf16> : tensor<2x4xf32>
  %c = hir.matmul %x, %v : (!x, tensor<2x4xf32>) -> !y
  %d = hir.matmul %a, %v : (!x, tensor<2x4xf32>) -> !y
  return %b, %c, %d : !y, !y, !y
}
