// RUN: rlx-opt %s --split-input-file --raise-softcap | FileCheck %s

// CHECK-LABEL: @forward
// CHECK-NEXT: %[[Y:.*]] = hir.softcap %arg0 cap 3.000000e+01
// CHECK-NEXT: return %[[Y]]
!x = tensor<?x4xf32>
func.func @forward(%x: !x) -> !x {
  %inverse = hir.scalar 0.0333333333 : tensor<f32>
  %cap = hir.scalar 30.0 : tensor<f32>
  %a = hir.mul %x, %inverse : !x, tensor<f32>
  %t = hir.activation tanh %a : !x
  %y = hir.mul %t, %cap : !x, tensor<f32>
  return %y : !x
}

// -----

// Near misses: another factor, another function, a negative cap, and a tanh with a second user.
// CHECK-LABEL: @forward
// CHECK-NOT: hir.softcap
!x = tensor<?x4xf32>
func.func @forward(%x: !x) -> (!x, !x, !x, !x, !x) {
  %half = hir.scalar 0.5 : tensor<f32>
  %two = hir.scalar 2.0 : tensor<f32>
  %nearlyTwo = hir.scalar 2.00001 : tensor<f32>
  %minusOne = hir.scalar -1.0 : tensor<f32>
  %a = hir.mul %x, %half : !x, tensor<f32>
  %t0 = hir.activation tanh %a : !x
  %y0 = hir.mul %t0, %nearlyTwo : !x, tensor<f32>
  %t1 = hir.activation silu %a : !x
  %y1 = hir.mul %t1, %two : !x, tensor<f32>
  %b = hir.mul %x, %minusOne : !x, tensor<f32>
  %t2 = hir.activation tanh %b : !x
  %y2 = hir.mul %t2, %minusOne : !x, tensor<f32>
  %t3 = hir.activation tanh %a : !x
  %y3 = hir.mul %t3, %two : !x, tensor<f32>
  return %y0, %y1, %y2, %y3, %t3 : !x, !x, !x, !x, !x
}
