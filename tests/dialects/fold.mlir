// RUN: rlx-opt %s --canonicalize | FileCheck %s

!x = tensor<?x4xf32>

// CHECK-LABEL: @identities
// CHECK-NEXT: return %arg0
func.func @identities(%x: !x) -> !x {
  %one = hir.scalar 1.0 : tensor<f32>
  %same = hir.mul %x, %one : !x, tensor<f32>
  %whole = hir.slice %same at 0 : !x -> !x
  return %whole : !x
}
