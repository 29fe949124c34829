// RUN: rlx-opt %s --split-input-file --fold-scales | FileCheck %s

// The scale reaches the gain of its own norm only.
// CHECK-LABEL: @forward
// CHECK-NEXT: %[[S:.*]] = hir.scalar 2.500000e-01
// CHECK-NEXT: %[[G:.*]] = hir.mul %arg1, %[[S]]
// CHECK-NEXT: %[[N:.*]] = hir.rms_norm %arg0, %[[G]]
// CHECK-NEXT: %[[R:.*]] = hir.rope %[[N]], %arg2
// CHECK-NEXT: %[[K:.*]] = hir.rms_norm %arg0, %arg1
// CHECK-NEXT: return %[[R]], %[[K]]
!x = tensor<?x4xf32>
func.func @forward(%x: !x, %gain: tensor<4xf32>, %angles: !x) -> (!x, !x) {
  %n = hir.rms_norm %x, %gain epsilon 0.0 : !x, tensor<4xf32>
  %r = hir.rope %n, %angles head 4 : !x, !x
  %one = hir.scalar 1.0 : tensor<f32>
  %same = hir.mul %r, %one : !x, tensor<f32>
  %quarter = hir.scalar 0.25 : tensor<f32>
  %q = hir.mul %same, %quarter : !x, tensor<f32>
  %k = hir.rms_norm %x, %gain epsilon 0.0 : !x, tensor<4xf32>
  return %q, %k : !x, !x
}

// -----

// These stay: a scale that would round, one whose norm has a second user, and one with no norm.
// CHECK-LABEL: @forward
// CHECK-NOT: hir.mul %arg1
// CHECK-COUNT-3: hir.mul {{.*}} : tensor<?x4xf32>
!x = tensor<?x4xf32>
func.func @forward(%x: !x, %gain: tensor<4xf32>, %angles: !x) -> (!x, !x, !x, !x) {
  %third = hir.scalar 0.333 : tensor<f32>
  %half = hir.scalar 0.5 : tensor<f32>
  %n0 = hir.rms_norm %x, %gain epsilon 0.0 : !x, tensor<4xf32>
  %y0 = hir.mul %n0, %third : !x, tensor<f32>
  %n1 = hir.rms_norm %x, %gain epsilon 0.0 : !x, tensor<4xf32>
  %r1 = hir.rope %n1, %angles head 4 : !x, !x
  %y1 = hir.mul %r1, %half : !x, tensor<f32>
  %r2 = hir.rope %x, %angles head 4 : !x, !x
  %y2 = hir.mul %r2, %half : !x, tensor<f32>
  return %y0, %y1, %n1, %y2 : !x, !x, !x, !x
}
