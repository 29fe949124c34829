#pragma once

// What the schedules share: the target's products, and a kernel's view of its launch.

#include "compiler/codegen/cpu/Product.h"
#include "compiler/weights/Screen.h"

#include <map>

namespace rlxc::cpu {

/// A machine with its way of multiplying each encoding.
class Target {
public:
  explicit Target(const Machine &machine) : machine(machine) {}

  const Product &product(hir::Encoding encoding);
  /// The stride of a row tensor in memory.
  int64_t rowBytes(mlir::Value tensor);

  const Machine &machine;

private:
  std::map<hir::Encoding, std::unique_ptr<Product>> products_;
};

/// What the plan records of a kernel.
struct KernelInfo {
  std::string name;
  std::vector<std::string> phases;
  int streamedOperand = -1;
  int64_t scratchBytes = 0;
  int64_t workspaceBytes = 0;
  int64_t workspaceBytesPerRow = 0;
};

/// An abi::Row in generated code. Its fields are widened to i64.
class Row {
public:
  explicit Row(Val address) : address_(address) {}

  Val token() const { return field(offsetof(rlx::abi::Row, token)); }
  Val position() const { return field(offsetof(rlx::abi::Row, position)); }
  Val spanEnd() const { return field(offsetof(rlx::abi::Row, spanEnd)); }
  Val sequence() const { return field(offsetof(rlx::abi::Row, sequence)); }
  Val source() const { return field(offsetof(rlx::abi::Row, source)); }

private:
  Val field(size_t offset) const { return convert(load(address_ + offset, ir::i32), ir::i64); }

  Val address_;
};

/// An abi::Given in generated code.
class Given {
public:
  explicit Given(Val address) : address_(address) {}

  Val isAbsent() const { return equal(load(address_, ir::i64), 0); }
  Val values() const { return load(address_, ir::ptr); }
  Val x() const { return load(address_ + offsetof(rlx::abi::Given, x), ir::i32); }
  Val y() const { return load(address_ + offsetof(rlx::abi::Given, y), ir::i32); }

private:
  static_assert(offsetof(rlx::abi::Given, values) == 0);
  Val address_;
};

/// One kernel while its phases are emitted. The accessors are valid inside a phase's functions.
class Kernel {
public:
  Kernel(Target &target, mlir::func::FuncOp function, const hir::Interface &interface);

  /// Adds a phase: `count` gives its number of tasks, and `run` does one of them.
  void phase(llvm::function_ref<Val()> count, llvm::function_ref<void(Val task)> run);

  Val rowCount() const { return field(offsetof(rlx::abi::Launch, rowCount), ir::i64); }
  Val blockCount() const { return field(offsetof(rlx::abi::Launch, blockCount), ir::i64); }
  Val threads() const { return field(offsetof(rlx::abi::Launch, threads), ir::i64); }
  Val workspace() const { return field(offsetof(rlx::abi::Launch, workspace), ir::ptr); }
  Val streams() const { return field(offsetof(rlx::abi::Launch, streaming.streams), ir::i64); }
  Val prefetchBytes() const {
    return field(offsetof(rlx::abi::Launch, streaming.prefetchBytes), ir::i64);
  }
  Val panelCount() const { return field(offsetof(rlx::abi::Launch, panelCount), ir::i64); }
  Val panel(Val index) const;
  /// Whether abi::Launch::experts lets an expert run.
  Val runsExpert(Val expert) const;
  Row row(Val index) const;
  Given given(Val index) const;
  /// The first row of a block, and how many it has.
  std::pair<Val, Val> block(Val index) const;

  /// The place of an argument or a returned value among the launch's operands.
  int operandIndex(mlir::Value value) const;
  /// Declares a further operand after those, and gives its place.
  int addOperand() { return operandCount_++; }
  Val operand(int index) const { return operands_[index]; }
  Val operand(mlir::Value value) const { return operand(operandIndex(value)); }
  /// Where a row of an argument or a returned value starts.
  Val rowAddress(mlir::Value tensor, Val row) const;
  /// A cache's part of one of a sequence's pages.
  Val cachePage(mlir::Value cache, Val sequence, Val page) const;
  /// Memory that belongs to the running task.
  Val allocate(int64_t bytes);

  mlir::Block &body() const { return *body_; }
  mlir::ValueRange results() const { return body_->getTerminator()->getOperands(); }
  int lanes() const { return target.machine.lanes; }

  Target &target;
  const hir::Interface &interface;
  KernelInfo info;

private:
  Val field(size_t offset, ir::Type type) const { return load(launch_ + offset, type); }

  mlir::Block *body_;
  int operandCount_;
  Val launch_;
  Val rows_;
  Vals operands_;
  Val scratch_;
  int64_t allocated_ = 0;
};

// The schedules. Each adds its phases to the kernel.
/// A `selectable` matmul computes only abi::Launch::panels, when that is given.
void scheduleMatmul(Kernel &kernel, hir::MatmulOp matmul, bool selectable);
void scheduleExperts(Kernel &kernel);
void scheduleScreen(Kernel &kernel, Screen screen);
void scheduleAttention(Kernel &kernel, hir::AttentionOp attention);
void scheduleRows(Kernel &kernel);

} // namespace rlxc::cpu
