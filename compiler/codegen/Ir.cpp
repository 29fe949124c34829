#include "compiler/codegen/Ir.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace rlxc::ir {
namespace {

namespace arith = mlir::arith;
namespace LLVM = mlir::LLVM;
namespace scf = mlir::scf;
namespace vector = mlir::vector;

thread_local Program *currentProgram = nullptr;

mlir::OpBuilder &builder() { return Program::current().builder; }

template <class Op, class... Args> Op create(Args &&...args) {
  return Op::create(builder(), builder().getUnknownLoc(), std::forward<Args>(args)...);
}

template <class Op, class... Args> Val make(Args &&...args) {
  return mlir::Value(create<Op>(std::forward<Args>(args)...)->getResult(0));
}

mlir::Type toMlir(Type type) {
  if (type.lanes > 0)
    return mlir::VectorType::get(type.lanes, toMlir(type[0]));
  switch (type.kind) {
  case Type::Int:
    return builder().getIntegerType(type.bits);
  case Type::BrainFloat:
    return builder().getBF16Type();
  case Type::Pointer:
    return LLVM::LLVMPointerType::get(builder().getContext());
  case Type::Float:
    break;
  }
  if (type.bits == 16)
    return builder().getF16Type();
  return type.bits == 32 ? builder().getF32Type() : builder().getF64Type();
}

Type fromMlir(mlir::Type type) {
  if (auto lanes = mlir::dyn_cast<mlir::VectorType>(type))
    return fromMlir(lanes.getElementType())[lanes.getNumElements()];
  if (mlir::isa<LLVM::LLVMPointerType>(type))
    return ptr;
  if (type.isBF16())
    return bf16;
  return {type.isInteger() ? Type::Int : Type::Float,
          static_cast<int>(type.getIntOrFloatBitWidth())};
}

Type commonType(std::initializer_list<Val> values) {
  const Val *typed = llvm::find_if(values, [](const Val &value) { return !value.isNumber(); });
  Type type = (typed == values.end() ? values.begin() : typed)->type();
  for (const Val &value : values)
    type.lanes = std::max(type.lanes, value.lanes());
  return type;
}

template <class IntOp, class FloatOp = IntOp> Val binary(Val a, Val b) {
  const Type type = commonType({a, b});
  const mlir::Value left = a.as(type);
  const mlir::Value right = b.as(type);
  return type.kind == Type::Int ? make<IntOp>(left, right) : make<FloatOp>(left, right);
}

Val compare(Val a, Val b, arith::CmpIPredicate forInts, arith::CmpFPredicate forFloats) {
  const Type type = commonType({a, b});
  const mlir::Value left = a.as(type);
  const mlir::Value right = b.as(type);
  return type.kind == Type::Int ? make<arith::CmpIOp>(forInts, left, right)
                                : make<arith::CmpFOp>(forFloats, left, right);
}

llvm::SmallVector<mlir::Value> unwrap(const Vals &values) {
  return llvm::map_to_vector(values, [](const Val &value) { return value.get(); });
}

LLVM::LLVMFuncOp define(const std::string &name, llvm::ArrayRef<Type> parameters,
                        std::optional<Type> result, llvm::function_ref<Val(const Vals &)> body) {
  const mlir::OpBuilder::InsertionGuard guard(builder());
  builder().setInsertionPointToEnd(Program::current().module->getBody());
  const mlir::Type returned =
      result ? toMlir(*result) : LLVM::LLVMVoidType::get(builder().getContext());
  auto function = create<LLVM::LLVMFuncOp>(
      name, LLVM::LLVMFunctionType::get(returned, llvm::map_to_vector(parameters, toMlir)));
  mlir::Block *entry = function.addEntryBlock(builder());
  builder().setInsertionPointToStart(entry);
  const Val value = body(Vals(entry->args_begin(), entry->args_end()));
  create<LLVM::ReturnOp>(result ? unwrap({value.as(*result)}) : unwrap({}));
  return function;
}

} // namespace

Program::Program(mlir::MLIRContext &context, Capabilities capabilities)
    : module(mlir::ModuleOp::create(mlir::UnknownLoc::get(&context))), builder(&context),
      capabilities(capabilities) {
  context.loadDialect<arith::ArithDialect, LLVM::LLVMDialect, scf::SCFDialect,
                      vector::VectorDialect>();
  currentProgram = this;
}

Program::~Program() { currentProgram = nullptr; }

Program &Program::current() { return *currentProgram; }

Type Val::type() const {
  if (value_)
    return fromMlir(value_.getType());
  return isReal_ ? f32 : i64;
}

mlir::Value Val::as(Type type) const {
  mlir::Value value = value_;
  if (!value && type.kind == Type::Int) {
    const llvm::APInt number(type.bits, integer_, /*isSigned=*/true, /*implicitTrunc=*/true);
    value = create<arith::ConstantOp>(builder().getIntegerAttr(toMlir(type[0]), number));
  } else if (!value) {
    value = create<arith::ConstantOp>(builder().getFloatAttr(toMlir(type[0]), real_));
  }
  if (type.lanes > 0 && lanes() == 0)
    value = create<vector::BroadcastOp>(toMlir(type), value);
  return value;
}

Val operator+(Val a, Val b) {
  if (a.type() == ptr)
    return make<LLVM::GEPOp>(toMlir(ptr), toMlir(i8), a.get(), mlir::ValueRange(b.get()));
  return binary<arith::AddIOp, arith::AddFOp>(a, b);
}

Val operator-(Val a, Val b) { return binary<arith::SubIOp, arith::SubFOp>(a, b); }
Val operator*(Val a, Val b) { return binary<arith::MulIOp, arith::MulFOp>(a, b); }
Val operator/(Val a, Val b) { return binary<arith::DivUIOp, arith::DivFOp>(a, b); }
Val operator%(Val a, Val b) { return binary<arith::RemUIOp>(a, b); }
Val operator&(Val a, Val b) { return binary<arith::AndIOp>(a, b); }
Val operator|(Val a, Val b) { return binary<arith::OrIOp>(a, b); }
Val operator^(Val a, Val b) { return binary<arith::XOrIOp>(a, b); }
Val operator<<(Val a, Val b) { return binary<arith::ShLIOp>(a, b); }
Val operator>>(Val a, Val b) { return binary<arith::ShRUIOp>(a, b); }
Val shiftRightSigned(Val a, Val b) { return binary<arith::ShRSIOp>(a, b); }

Val operator<(Val a, Val b) {
  return compare(a, b, arith::CmpIPredicate::slt, arith::CmpFPredicate::OLT);
}

Val operator<=(Val a, Val b) {
  return compare(a, b, arith::CmpIPredicate::sle, arith::CmpFPredicate::OLE);
}

Val equal(Val a, Val b) {
  return compare(a, b, arith::CmpIPredicate::eq, arith::CmpFPredicate::OEQ);
}

Val select(Val condition, Val a, Val b) {
  Type type = commonType({a, b});
  type.lanes = std::max(type.lanes, condition.lanes());
  const mlir::Value first = a.as(type);
  return make<arith::SelectOp>(condition.get(), first, b.as(type));
}

Val min(Val a, Val b) { return select(b < a, b, a); }
Val max(Val a, Val b) { return select(a < b, b, a); }
Val ceilDiv(Val a, Val b) { return (a + b - 1) / b; }

Val mulAdd(Val a, Val b, Val c) {
  if (!Program::current().capabilities.fusedMulAdd)
    return a * b + c;
  const Type type = commonType({a, b, c});
  return intrinsic("llvm.fma", type, {a.as(type), b.as(type), c.as(type)});
}

Val sqrt(Val a) { return intrinsic("llvm.sqrt", a.type(), {a}); }

Val splat(Val scalar, Type vector) { return scalar.as(vector); }

Val fromLanes(Type vector, llvm::function_ref<int32_t(int)> number) {
  const auto numbers = llvm::map_to_vector(llvm::seq(vector.lanes), number);
  return convert(make<arith::ConstantOp>(builder().getI32VectorAttr(numbers)), vector[0]);
}

Val convert(Val value, Type element) {
  const Type from = value.type();
  const mlir::Type to = toMlir(element[from.lanes]);
  const bool widens = element.bits > from.bits;
  if (from[0] == element)
    return value;
  if (from.kind == Type::Int && element.kind == Type::Int)
    return widens ? make<arith::ExtSIOp>(to, value.get()) : make<arith::TruncIOp>(to, value.get());
  if (from.kind == Type::Int)
    return make<arith::SIToFPOp>(to, value.get());
  if (element.kind == Type::Int)
    return make<arith::FPToSIOp>(to, value.get());
  return widens ? make<LLVM::FPExtOp>(to, value.get()) : make<LLVM::FPTruncOp>(to, value.get());
}

Val zeroExtend(Val value, Type element) {
  return make<arith::ExtUIOp>(toMlir(element[value.lanes()]), value.get());
}

Val bitcast(Val value, Type type) { return make<LLVM::BitcastOp>(toMlir(type), value.get()); }

Val lane(Val vector, int index) { return make<vector::ExtractOp>(vector.get(), int64_t{index}); }

Val permute(Val a, Val b, llvm::ArrayRef<int64_t> indices) {
  return make<vector::ShuffleOp>(a.get(), b.get(), indices);
}

Val lanesOf(Val vector, int first, int count) {
  llvm::SmallVector<int64_t> indices;
  for (int index = first; index < first + count; ++index)
    indices.push_back(std::min(index, vector.lanes()));
  return permute(vector, splat(0, vector.type()), indices);
}

Val partners(Val vector, int distance) {
  auto partner = [&](int64_t index) { return index ^ distance; };
  return permute(vector, vector, llvm::map_to_vector(llvm::seq(vector.lanes()), partner));
}

Val foldTo(int lanes, Val vector, llvm::function_ref<Val(Val, Val)> combine) {
  for (int half = vector.lanes() / 2; half >= lanes; half /= 2)
    vector = combine(lanesOf(vector, 0, half), lanesOf(vector, half, half));
  return vector;
}

Val reduce(Val vector, llvm::function_ref<Val(Val, Val)> combine) {
  return lane(foldTo(1, vector, combine), 0);
}

Val load(Val address, Type type) {
  return make<LLVM::LoadOp>(toMlir(type), address.get(), /*alignment=*/1U);
}

void store(Val address, Val value) {
  create<LLVM::StoreOp>(value.get(), address.get(), /*alignment=*/1U);
}

void prefetch(Val address, Keep keep) {
  create<LLVM::Prefetch>(address.get(), /*rw=*/0U, static_cast<uint32_t>(keep), /*cache=*/1U);
}

Val table(llvm::ArrayRef<float> numbers) {
  mlir::Block *globals = Program::current().module->getBody();
  LLVM::GlobalOp global;
  {
    const mlir::OpBuilder::InsertionGuard guard(builder());
    builder().setInsertionPointToStart(globals);
    const auto shape = mlir::RankedTensorType::get(std::ssize(numbers), toMlir(f32));
    global = create<LLVM::GlobalOp>(LLVM::LLVMArrayType::get(toMlir(f32), numbers.size()),
                                    /*isConstant=*/true, LLVM::Linkage::Private,
                                    "table" + std::to_string(globals->getOperations().size()),
                                    mlir::DenseElementsAttr::get(shape, numbers), /*alignment=*/64);
  }
  return make<LLVM::AddressOfOp>(global);
}

Val intrinsic(llvm::StringRef name, Type result, const Vals &arguments) {
  return make<LLVM::CallIntrinsicOp>(toMlir(result), builder().getStringAttr(name),
                                     unwrap(arguments));
}

Val assembly(llvm::StringRef text, llvm::StringRef constraints, Type result, const Vals &operands) {
  return make<LLVM::InlineAsmOp>(toMlir(result), unwrap(operands), text, constraints,
                                 /*has_side_effects=*/true, /*is_align_stack=*/false,
                                 LLVM::TailCallKind::None, nullptr, nullptr);
}

Vals loop(Val begin, Val end, Val step, const Vals &carried,
          llvm::function_ref<Vals(Val, const Vals &)> body) {
  const auto bounds = unwrap({begin, end, step});
  auto emitBody = [&](mlir::OpBuilder &, mlir::Location, mlir::Value index, mlir::ValueRange now) {
    create<scf::YieldOp>(unwrap(body(index, Vals(now.begin(), now.end()))));
  };
  auto op = create<scf::ForOp>(bounds[0], bounds[1], bounds[2], unwrap(carried), emitBody);
  return {op.result_begin(), op.result_end()};
}

void loop(Val begin, Val end, Val step, llvm::function_ref<void(Val)> body) {
  loop(begin, end, step, {}, [&](Val index, const Vals &) {
    body(index);
    return Vals();
  });
}

void when(Val condition, llvm::function_ref<void()> then, llvm::function_ref<void()> otherwise) {
  auto op = create<scf::IfOp>(condition.get(), /*withElseRegion=*/static_cast<bool>(otherwise));
  const mlir::OpBuilder::InsertionGuard guard(builder());
  builder().setInsertionPointToStart(op.thenBlock());
  then();
  if (otherwise) {
    builder().setInsertionPointToStart(op.elseBlock());
    otherwise();
  }
}

void exportFunction(const std::string &name, llvm::ArrayRef<Type> parameters,
                    std::optional<Type> result, llvm::function_ref<Val(const Vals &)> body) {
  define(name, parameters, result, body);
}

void callRoutine(const std::string &name, const Vals &arguments,
                 llvm::function_ref<void(const Vals &)> body) {
  auto routine = Program::current().module->lookupSymbol<LLVM::LLVMFuncOp>(name);
  if (!routine) {
    const auto types = llvm::map_to_vector(arguments, [](const Val &v) { return v.type(); });
    routine = define(name, types, std::nullopt, [&](const Vals &parameters) {
      body(parameters);
      return Val();
    });
    routine.setLinkage(LLVM::Linkage::Internal);
    routine.setNoInline(true);
  }
  create<LLVM::CallOp>(routine, unwrap(arguments));
}

} // namespace rlxc::ir
