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
  // CHECK: hir.weight "a.weight" at 8 stored<f16> : tensor<2x4xf32>
  %v = hir.weight "a.weight" at 8 stored<f16> : !w
  // CHECK: hir.literal array<f32: 1.000000e+00, 0.316227764> -> tensor<2xf32>
  %l = hir.literal array<f32: 1.0, 0.316227764> -> tensor<2xf32>
  // CHECK: hir.permute %0 view [2, 4] order [1, 0] : tensor<2x4xf32> -> tensor<4x2xf32>
  %p = hir.permute %w view [2, 4] order [1, 0] : !w -> tensor<4x2xf32>
  // CHECK: hir.product %0, %4 : (tensor<2x4xf32>, tensor<2x4xf32>) -> tensor<2x2xf32>
  %q = hir.product %w, %v : (!w, !w) -> tensor<2x2xf32>
  return
}

// CHECK-LABEL: @encoders
func.func @encoders(%rows: !hir.rows, %w: !w, %v: tensor<4xf32>, %c: !cache) {
  // CHECK: hir.input %arg0 -> tensor<?x4xf32>
  %x = hir.input %rows -> !x
  // CHECK: hir.broadcast %arg0, %arg2 : tensor<4xf32> -> tensor<?x4xf32>
  %b = hir.broadcast %rows, %v : tensor<4xf32> -> !x
  // CHECK: hir.splice %arg0, %0, %1 : tensor<?x4xf32>
  %s = hir.splice %rows, %x, %b : !x
  // CHECK: hir.embedding %arg0, %arg1 at y by_row : tensor<2x4xf32> -> tensor<?x4xf32>
  %e = hir.embedding %rows, %w at y by_row : !w -> !x
  // CHECK: hir.layer_norm %0, %arg2 epsilon 2.500000e-01 : tensor<?x4xf32>, tensor<4xf32>
  %n = hir.layer_norm %x, %v epsilon 0.25 : !x, tensor<4xf32>
  // CHECK: hir.rotation %arg0 array<f32: 1.000000e+00, 1.000000e+00> grid -> tensor<?x4xf32>
  %a = hir.rotation %rows array<f32: 1.0, 1.0> grid -> !x
  // CHECK: hir.gather %arg0, %0 from -1 : tensor<?x4xf32> -> tensor<?x8xf32>
  %g = hir.gather %rows, %x from -1 : !x -> tensor<?x8xf32>
  // CHECK: hir.convolve %0, %arg1 shape [1, 4, 1] window [1, 2] strides [1, 2] padding 1 :
  %f = hir.convolve %x, %w shape [1, 4, 1] window [1, 2] strides [1, 2] padding 1
      : (!x, !w) -> tensor<?x12xf32>
  // CHECK: window 2 : tensor<?x4xf32>, !hir.cache<2, 2, bf16> relative %arg1 : tensor<2x4xf32>
  %t = hir.attention %rows, %x, %c window 2 : !x, !cache relative %w : !w
  // CHECK: hir.min %0, %arg2 : tensor<?x4xf32>, tensor<4xf32>
  %l = hir.min %x, %v : !x, tensor<4xf32>
  return
}

// CHECK-LABEL: @experts
func.func @experts(%x: !x, %v: tensor<4xf32>, %w: tensor<12x4xf32>) {
  // CHECK: hir.route softmax %arg0, %arg1, %arg1 groups 2 kept 1 :
  %r = hir.route softmax %x, %v, %v groups 2 kept 1 : (!x, tensor<4xf32>, tensor<4xf32>) -> !x
  // CHECK: hir.expert_matmul %arg0, %arg2, %0 experts 4 :
  %y = hir.expert_matmul %x, %w, %r experts 4 : (!x, tensor<12x4xf32>, !x) -> tensor<?x6xf32>
  // CHECK: hir.combine %1, %0 : (tensor<?x6xf32>, tensor<?x4xf32>) -> tensor<?x3xf32>
  %s = hir.combine %y, %r : (tensor<?x6xf32>, !x) -> tensor<?x3xf32>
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
