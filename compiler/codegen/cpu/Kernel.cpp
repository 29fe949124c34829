#include "compiler/codegen/cpu/Kernel.h"

#include "compiler/codegen/cpu/FloatProduct.h"
#include "compiler/codegen/cpu/IntegerProduct.h"

using namespace rlxc::ir;
namespace abi = rlx::abi;

namespace rlxc::cpu {

const Product &Target::product(hir::Encoding encoding) {
  std::unique_ptr<Product> &product = products_[encoding];
  if (!product && hir::isFloat(encoding))
    product = std::make_unique<FloatProduct>(machine, encoding);
  if (!product)
    product = std::make_unique<IntegerProduct>(machine, encoding);
  return *product;
}

int64_t Target::rowBytes(mlir::Value tensor) {
  if (const std::optional<hir::Encoding> encoding = hir::encodingOf(tensor.getType()))
    return product(*encoding).inputRowBytes(hir::widthOf(tensor));
  return hir::widthOf(tensor) * 4;
}

Kernel::Kernel(Target &target, mlir::func::FuncOp function, const hir::Interface &interface)
    : target(target), interface(interface), info{.name = function.getName().str()},
      body_(&function.front()),
      operandCount_(function.getNumArguments() - 1 + function.getNumResults()) {}

void Kernel::phase(llvm::function_ref<Val()> count, llvm::function_ref<void(Val)> run) {
  const std::string symbol = info.name + "." + std::to_string(info.phases.size());
  info.phases.push_back(symbol);
  // Read once at entry: LLVM cannot tell that the kernel's stores leave these alone.
  auto enter = [&](Val launch) {
    launch_ = launch;
    rows_ = field(offsetof(abi::Launch, rows), ptr);
    operands_.clear();
    const Val list = field(offsetof(abi::Launch, operands), ptr);
    for (int index = 0; index < operandCount_; ++index)
      operands_.push_back(load(list + index * sizeof(void *), ptr));
  };
  exportFunction(symbol + abi::kCountSuffix, {ptr}, i64, [&](const Vals &parameters) {
    enter(parameters[0]);
    return count();
  });
  exportFunction(symbol + abi::kRunSuffix, {ptr, i64, ptr}, {}, [&](const Vals &parameters) {
    enter(parameters[0]);
    scratch_ = parameters[2];
    allocated_ = 0;
    run(parameters[1]);
    return Val();
  });
}

Val Kernel::panel(Val index) const {
  return convert(load(field(offsetof(abi::Launch, panels), ptr) + index * 4, i32), i64);
}

Row Kernel::row(Val index) const { return Row(rows_ + index * sizeof(abi::Row)); }

Given Kernel::given(Val index) const {
  return Given(field(offsetof(abi::Launch, given), ptr) + row(index).source() * sizeof(abi::Given));
}

Val Kernel::runsExpert(Val expert) const {
  // A loop of no turns or one reads the flag only if there are flags.
  const Val turns = select(equal(field(offsetof(abi::Launch, experts), i64), 0), 0, 1);
  return 0 < loop(0, turns, 1, {1}, [&](Val, const Vals &) {
           const Val flags = field(offsetof(abi::Launch, experts), ptr);
           return Vals{zeroExtend(load(flags + expert, i8), i64)};
         })[0];
}

std::pair<Val, Val> Kernel::block(Val index) const {
  const Val address = field(offsetof(abi::Launch, blocks), ptr) + index * sizeof(abi::Block);
  return {convert(load(address + offsetof(abi::Block, first), i32), i64),
          convert(load(address + offsetof(abi::Block, count), i32), i64)};
}

int Kernel::operandIndex(mlir::Value value) const {
  // The first argument is the set of rows, which is not an operand.
  if (auto argument = mlir::dyn_cast<mlir::BlockArgument>(value))
    return argument.getArgNumber() - 1;
  const mlir::ValueRange returned = results();
  return body_->getNumArguments() - 1 + (llvm::find(returned, value) - returned.begin());
}

Val Kernel::rowAddress(mlir::Value tensor, Val row) const {
  return operand(tensor) + row * target.rowBytes(tensor);
}

Val Kernel::cachePage(mlir::Value cache, Val sequence, Val page) const {
  const Val tables = load(operand(cache) + offsetof(abi::Cache, pages), ptr);
  const Val pages = load(tables + sequence * sizeof(void *), ptr);
  return load(pages + page * sizeof(void *), ptr) +
         load(operand(cache) + offsetof(abi::Cache, offset), i64);
}

Val Kernel::allocate(int64_t bytes) {
  const Val address = scratch_ + allocated_;
  allocated_ += llvm::alignTo(bytes, abi::kAlignment);
  info.scratchBytes = std::max(info.scratchBytes, allocated_);
  return address;
}

} // namespace rlxc::cpu
