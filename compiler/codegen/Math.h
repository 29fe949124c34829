#pragma once

// Elementary functions on f32 scalars or vectors, from arithmetic alone. All targets share them.

#include "compiler/codegen/Ir.h"

namespace rlxc::ir {

Val abs(Val x);
/// The nearest integer as an i32, for |x| below 2²².
Val roundToInt(Val x);

/// Within 2 ulp. It is exactly 1 at 0 and exactly 0 below −88, and stays finite above 88.
Val exp(Val x);
Val tanh(Val x);
Val sigmoid(Val x);
Val silu(Val x);
Val gelu(Val x);
Val geluTanh(Val x);
Val softcap(Val x, float cap);

struct CosSin {
  Val cos;
  Val sin;
};
/// Accurate for the angles of any context length.
CosSin cosSin(Val angle);

// Sixteen-bit floats are passed as i16. Narrowing rounds to nearest even.
Val toBf16(Val x);
Val fromBf16(Val bits);
/// Saturates, so that what was finite stays finite.
Val toF16(Val x);
Val fromF16(Val bits);

} // namespace rlxc::ir
