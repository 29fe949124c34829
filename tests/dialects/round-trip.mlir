// Every op prints as it was written, also by way of the generic form and of bytecode.
// RUN: rlx-opt %s | FileCheck %s
// RUN: rlx-opt %s --mlir-print-op-generic | rlx-opt | FileCheck %s
// RUN: rlx-opt %s --emit-bytecode | rlx-opt | FileCheck %s

!x = tensor<?x4xf32>
!w = tensor<2x4xf32>
!cache = !hir.cache<2, 2, bf16>

// CHECK-LABEL: @constants
func.func @constants() {
  // CHECK: hir.weight "a.weight" stored<f16> : tensor<2x4xf32>
  %w = hir.weight "a.weight" stored<f16> : !w
  // CHECK: hir.scalar 5.000000e-01 : tensor<f32>
  %s = hir.scalar 0.5 : tensor<f32>
  // CHECK: hir.stack %0, %0 : (tensor<2x4xf32>, tensor<2x4xf32>) -> tensor<4x4xf32>
  %t = hir.stack %w, %w : (!w, !w) -> tensor<4x4xf32>
  // CHECK: hir.encode %0 : tensor<2x4xf32> -> tensor<2x4xf32, #hir.encoding<bf16>>
  %e = hir.encode %w : !w -> tensor<2x4xf32, #hir.encoding<bf16>>
  return
}

// CHECK-LABEL: @pointwise
func.func @pointwise(%x: !x, %vector: tensor<4xf32>, %scalar: tensor<f32>) {
  // CHECK: hir.add %arg0, %arg1 : tensor<?x4xf32>, tensor<4xf32>
  %a = hir.add %x, %vector : !x, tensor<4xf32>
  // CHECK: hir.mul %arg0, %arg2 : tensor<?x4xf32>, tensor<f32>
  %m = hir.mul %x, %scalar : !x, tensor<f32>
  // CHECK: hir.activation gelu_tanh %arg0 : tensor<?x4xf32>
  %g = hir.activation gelu_tanh %x : !x
  // CHECK: hir.softcap %arg0 cap 3.000000e+01 : tensor<?x4xf32>
  %c = hir.softcap %x cap 30.0 : !x
  return
}

// CHECK-LABEL: @rows
func.func @rows(%rows: !hir.rows, %table: !w, %gain: tensor<2xf32>) {
  // CHECK: hir.embedding %arg0, %arg1 : tensor<2x4xf32> -> tensor<?x4xf32>
  %x = hir.embedding %rows, %table : !w -> !x
  // CHECK: hir.rms_norm %0, %arg2 epsilon 2.500000e-01 : tensor<?x4xf32>, tensor<2xf32>
  %n = hir.rms_norm %x, %gain epsilon 0.25 : !x, tensor<2xf32>
  // CHECK: hir.rotation %arg0 array<f32: 1.000000e+00, 0.316227764> -> tensor<?x4xf32>
  %a = hir.rotation %rows array<f32: 1.0, 0.316227764> -> !x
  // CHECK: hir.rope %1, %2 head 4 : tensor<?x4xf32>, tensor<?x4xf32>
  %r = hir.rope %n, %a head 4 : !x, !x
  // CHECK: hir.slice %0 at 1 : tensor<?x4xf32> -> tensor<?x3xf32>
  %s = hir.slice %x at 1 : !x -> tensor<?x3xf32>
  // CHECK: hir.pick %arg0, %0 : tensor<?x4xf32>
  %p = hir.pick %rows, %x : !x
  // CHECK: hir.cache %arg0, %3, %0 : tensor<?x4xf32> -> !hir.cache<2, 2, bf16>
  %c = hir.cache %rows, %r, %x : !x -> !cache
  return
}

// CHECK-LABEL: @anchors
func.func @anchors(%rows: !hir.rows, %x: !x, %w: !w, %c: !cache) {
  // CHECK: hir.matmul %arg1, %arg2 : (tensor<?x4xf32>, tensor<2x4xf32>) -> tensor<?x2xf32>
  %m = hir.matmul %x, %w : (!x, !w) -> tensor<?x2xf32>
  // CHECK: hir.attention %arg0, %arg1, %arg3 : tensor<?x4xf32>, !hir.cache<2, 2, bf16>
  %a = hir.attention %rows, %x, %c : !x, !cache
  // CHECK: hir.attention %arg0, %arg1, %arg3 window 8 softcap 5.000000e+01 look_ahead :
  %b = hir.attention %rows, %x, %c window 8 softcap 50.0 look_ahead : !x, !cache
  // CHECK: hir.dispatch @kernel[%arg0] (%arg1) : (tensor<?x4xf32>) -> tensor<?x4xf32>
  %d = hir.dispatch @kernel[%rows] (%x) : (!x) -> !x
  return
}

func.func private @kernel(!hir.rows, !x) -> !x
