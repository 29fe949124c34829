// RUN: rlx-opt %s --merge-kernels | FileCheck %s --implicit-check-not=@twin

!x = tensor<?x4xf32>

// CHECK-LABEL: @forward
// CHECK-NEXT: hir.dispatch @first[
// CHECK-NEXT: hir.dispatch @other_cap[
// CHECK-NEXT: hir.dispatch @first[
func.func @forward(%rows: !hir.rows, %x: !x) -> !x {
  %a = hir.dispatch @first[%rows] (%x) : (!x) -> !x
  %b = hir.dispatch @other_cap[%rows] (%a) : (!x) -> !x
  %c = hir.dispatch @twin[%rows] (%b) : (!x) -> !x
  return %c : !x
}

// CHECK: private @first
func.func private @first(%rows: !hir.rows, %x: !x) -> !x {
  %y = hir.softcap %x cap 1.0 : !x
  return %y : !x
}

// CHECK: private @other_cap
func.func private @other_cap(%rows: !hir.rows, %x: !x) -> !x {
  %y = hir.softcap %x cap 2.0 : !x
  return %y : !x
}

func.func private @twin(%rows: !hir.rows, %x: !x) -> !x {
  %y = hir.softcap %x cap 1.0 : !x
  return %y : !x
}
