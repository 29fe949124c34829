// RUN: rlx-opt %s --narrow-rows --fuse | FileCheck %s

!x = tensor<?x4xf32>
!pair = tensor<?x8xf32>

// What a gather reads stays on all rows, and is finished in a kernel before it.
// CHECK-LABEL: @forward
// CHECK: hir.dispatch @matmul_4x4[%arg0]
// CHECK-NEXT: hir.dispatch @rms_norm[%arg0]
// CHECK-NEXT: hir.dispatch @gather[%arg0]
// CHECK-NEXT: hir.dispatch @{{.*}}[%arg1]
func.func @forward(%rows: !hir.rows, %asked: !hir.rows) -> !pair {
  %w = hir.weight "w" stored<f32> : tensor<4x4xf32>
  %gain = hir.weight "gain" stored<f32> : tensor<4xf32>
  %x = hir.input %rows -> !x
  %m = hir.matmul %x, %w : (!x, tensor<4x4xf32>) -> !x
  %n = hir.rms_norm %m, %gain epsilon 0.25 : !x, tensor<4xf32>
  %g = hir.gather %rows, %n from -1 : !x -> !pair
  %y = hir.pick %asked, %g : !pair
  return %y : !pair
}
