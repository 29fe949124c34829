// RUN: rlx-opt %s --choose-encodings | FileCheck %s -DTABLE=bf16 -DKEYS=f16
// RUN: rlx-opt %s --choose-encodings=precision=f32 | FileCheck %s -DTABLE=f32 -DKEYS=f32
// RUN: rlx-opt %s --choose-encodings=precision=q4 | FileCheck %s --check-prefix=Q4
// RUN: not rlx-opt %s --choose-encodings=precision=f7 2>&1 | FileCheck %s --check-prefix=BAD

// BAD: unknown precision 'f7'

!x = tensor<?x4xf32>
!w = tensor<4x4xf32>

// The embedding and the head share one encoded table, and the cache follows the keys' weight.
// CHECK: hir.weight "table"
// CHECK-NEXT: %[[T:.*]] = hir.encode {{.*}} #hir.encoding<[[TABLE]]>
// CHECK-NEXT: hir.weight "keys"
// CHECK-NEXT: %[[W:.*]] = hir.encode {{.*}} #hir.encoding<[[KEYS]]>
// CHECK-NEXT: %[[X:.*]] = hir.embedding %arg0, %[[T]]
// CHECK-NEXT: %[[EX:.*]] = hir.encode %[[X]] {{.*}} #hir.encoding<[[KEYS]]>
// CHECK-NEXT: hir.matmul %[[EX]], %[[W]]
// CHECK-NEXT: hir.cache {{.*}} !hir.cache<1, 4, [[KEYS]]>
// CHECK-NEXT: %[[A:.*]] = hir.attention
// CHECK-NEXT: %[[EA:.*]] = hir.encode %[[A]] {{.*}} #hir.encoding<[[TABLE]]>
// CHECK-NEXT: hir.matmul %[[EA]], %[[T]]
//
// At q4 those keep 6 bits, and the cache holds floats.
// Q4: hir.embedding {{.*}} #hir.encoding<q6>
// Q4: hir.matmul {{.*}} #hir.encoding<q6>
// Q4: hir.cache {{.*}} !hir.cache<1, 4, bf16>
// Q4: hir.matmul {{.*}} #hir.encoding<q4>
// Q4: hir.matmul {{.*}} #hir.encoding<q6>
func.func @forward(%rows: !hir.rows, %asked: !hir.rows) -> !x {
  %table = hir.weight "table" stored<bf16> : !w
  %w = hir.weight "keys" stored<f16> : !w
  %x = hir.embedding %rows, %table : !w -> !x
  %k = hir.matmul %x, %w : (!x, !w) -> !x
  %c = hir.cache %rows, %k, %k : !x -> !hir.cache<1, 4, f32>
  %a = hir.attention %rows, %x, %c : !x, !hir.cache<1, 4, f32>
  %b = hir.matmul %a, %table : (!x, !w) -> !x
  %y = hir.matmul %b, %table : (!x, !w) -> !x
  return %y : !x
}
