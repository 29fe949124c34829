#pragma once

// A small language for writing kernels. C++ expressions on Val append arith, scf, vector and llvm
// ops to the thread's current Program. A C++ loop unrolls; `loop` makes a loop in the kernel.

#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinOps.h"

#include <concepts>
#include <span>
#include <string>
#include <vector>

namespace rlxc::ir {

/// A scalar, or with `[lanes]` a vector. Integers are signed unless an operation says otherwise.
struct Type {
  enum Kind { Int, Float, BrainFloat, Pointer };

  Kind kind;
  int bits;
  /// 0 for a scalar.
  int lanes = 0;

  constexpr Type operator[](int count) const { return {kind, bits, count}; }
  bool operator==(const Type &) const = default;
};

inline constexpr Type i8{Type::Int, 8}, i16{Type::Int, 16}, i32{Type::Int, 32}, i64{Type::Int, 64};
inline constexpr Type f16{Type::Float, 16}, f32{Type::Float, 32}, f64{Type::Float, 64};
inline constexpr Type bf16{Type::BrainFloat, 16}, ptr{Type::Pointer, 64};

/// A value in the kernel, or a C++ number. A number takes the type of what it is combined with
/// (alone, i64 or f32), and a scalar that meets a vector is repeated across its lanes.
class Val {
public:
  Val() = default;
  Val(mlir::Value value) : value_(value) {}
  Val(std::integral auto number) : integer_(static_cast<int64_t>(number)), real_(number) {}
  Val(std::floating_point auto number) : real_(number), isReal_(true) {}

  Type type() const;
  int lanes() const { return type().lanes; }
  bool isNumber() const { return !value_; }
  mlir::Value get() const { return as(type()); }
  /// As `type`, which may only add lanes to it or give a number its type.
  mlir::Value as(Type type) const;

private:
  mlir::Value value_;
  int64_t integer_ = 0;
  double real_ = 0;
  bool isReal_ = false;
};

using Vals = std::vector<Val>;

/// Adding to a pointer moves it by bytes. Integer division is for operands that are not negative.
Val operator+(Val a, Val b);
Val operator-(Val a, Val b);
Val operator*(Val a, Val b);
Val operator/(Val a, Val b);
Val operator%(Val a, Val b);
Val operator&(Val a, Val b);
Val operator|(Val a, Val b);
Val operator^(Val a, Val b);
Val operator<<(Val a, Val b);
/// Shifts zeros in.
Val operator>>(Val a, Val b);
Val shiftRightSigned(Val a, Val b);
Val operator<(Val a, Val b);
Val operator<=(Val a, Val b);
Val equal(Val a, Val b);
Val select(Val condition, Val a, Val b);
/// Both give `a` if it is NaN.
Val min(Val a, Val b);
Val max(Val a, Val b);
Val ceilDiv(Val a, Val b);
/// a · b + c, rounded once if the target can.
Val mulAdd(Val a, Val b, Val c);
Val sqrt(Val a);

Val splat(Val scalar, Type vector);
/// A vector whose lane i holds `number(i)`.
Val fromLanes(Type vector, llvm::function_ref<int32_t(int)> number);
/// Converts each element to the scalar type `element`. A float becomes an integer by truncation.
Val convert(Val value, Type element);
Val zeroExtend(Val value, Type element);
Val bitcast(Val value, Type type);
Val lane(Val vector, int index);
/// The lanes of `a` then `b` that `indices` name.
Val permute(Val a, Val b, llvm::ArrayRef<int64_t> indices);
/// `count` lanes from `first` on, with zeros past the end.
Val lanesOf(Val vector, int first, int count);
/// Each lane's partner: lane i of the result is lane i ^ `distance`.
Val partners(Val vector, int distance);
/// Combines the halves of a vector, whose length is a power of two, until `lanes` are left.
Val foldTo(int lanes, Val vector, llvm::function_ref<Val(Val, Val)> combine);
/// Combines all lanes into a scalar in that way.
Val reduce(Val vector, llvm::function_ref<Val(Val, Val)> combine);

Val load(Val address, Type type);
void store(Val address, Val value);
/// The values are LLVM's degrees of locality.
enum class Keep { InL2 = 2, InL1 = 3 };
void prefetch(Val address, Keep keep);
/// The address of read-only numbers that are stored with the code.
Val table(llvm::ArrayRef<float> numbers);
/// Calls an LLVM intrinsic.
Val intrinsic(llvm::StringRef name, Type result, const Vals &arguments);

/// Inline assembly, in LLVM's syntax. LLVM keeps these in the order given.
Val assembly(llvm::StringRef text, llvm::StringRef constraints, Type result, const Vals &operands);

/// A loop whose body passes `carried` on to the next turn. Gives their last values.
Vals loop(Val begin, Val end, Val step, const Vals &carried,
          llvm::function_ref<Vals(Val index, const Vals &carried)> body);
void loop(Val begin, Val end, Val step, llvm::function_ref<void(Val index)> body);
inline void loop(Val count, llvm::function_ref<void(Val index)> body) { loop(0, count, 1, body); }
void when(Val condition, llvm::function_ref<void()> then,
          llvm::function_ref<void()> otherwise = {});

/// Defines a function that the runtime calls. It returns what `body` does, if `result` is given.
void exportFunction(const std::string &name, llvm::ArrayRef<Type> parameters,
                    std::optional<Type> result, llvm::function_ref<Val(const Vals &)> body);
/// Calls a routine that kernels share. `body` defines it, the first time that `name` is called.
void callRoutine(const std::string &name, const Vals &arguments,
                 llvm::function_ref<void(const Vals &parameters)> body);

/// What the target does in one instruction. The rest is spelled out, as kernels call no library.
struct Capabilities {
  bool fusedMulAdd = true;
  bool halfConversion = true;
};

/// The module that this thread's kernels go into, for as long as this object lives.
class Program {
public:
  Program(mlir::MLIRContext &context, Capabilities capabilities);
  ~Program();
  Program(const Program &) = delete;
  Program &operator=(const Program &) = delete;

  static Program &current();

  mlir::OwningOpRef<mlir::ModuleOp> module;
  mlir::OpBuilder builder;
  const Capabilities capabilities;
};

} // namespace rlxc::ir
