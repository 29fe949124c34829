#include "compiler/codegen/cpu/Region.h"

#include "compiler/codegen/Pointwise.h"

using namespace rlxc::ir;

namespace rlxc::cpu {

RowReader rowInMemory(Val address, Val first) {
  return [=](Val column, int lanes) { return load(address + (column - first) * 4, f32[lanes]); };
}

RowReader Region::reader(mlir::Value value) const {
  return [this, value](Val column, int lanes) {
    Emitted emitted;
    return read(value, column, 0, lanes, emitted);
  };
}

Val Region::readArgument(mlir::Value argument, Val row, Val column, int lanes) const {
  if (hir::isRowTensor(argument.getType()))
    return rowInMemory(kernel_.rowAddress(argument, row))(column, lanes);
  if (hir::shapeOf(argument).empty())
    return load(kernel_.operand(argument), f32);
  return rowInMemory(kernel_.operand(argument))(column, lanes);
}

Val Region::read(mlir::Value value, Val column, int64_t offset, int lanes, Emitted &emitted) const {
  if (const auto found = bound_.find(value); found != bound_.end())
    return found->second(column + offset, lanes);
  if (const std::optional<float> scalar = hir::scalarOf(value))
    return *scalar;
  mlir::Operation *op = value.getDefiningOp();
  if (!op)
    return readArgument(value, row_, column + offset, lanes);
  if (auto slice = mlir::dyn_cast<hir::SliceOp>(op))
    return read(slice.getInput(), column, offset + slice.getOffset(), lanes, emitted);
  if (auto broadcast = mlir::dyn_cast<hir::BroadcastOp>(op))
    return read(broadcast.getVector(), column, offset, lanes, emitted);
  if (auto splice = mlir::dyn_cast<hir::SpliceOp>(op)) {
    const Val given = read(splice.getGiven(), column, offset, lanes, emitted);
    const Val otherwise = read(splice.getOtherwise(), column, offset, lanes, emitted);
    return select(kernel_.given(row_).isAbsent(), otherwise, given);
  }
  if (auto pick = mlir::dyn_cast<hir::PickOp>(op)) {
    if (pick.getInput().getDefiningOp()) // Made by this kernel, and so for these very rows.
      return read(pick.getInput(), column, offset, lanes, emitted);
    return readArgument(pick.getInput(), kernel_.row(row_).source(), column + offset, lanes);
  }
  if (const auto found = emitted.find({value, offset}); found != emitted.end())
    return found->second;
  Vals operands;
  for (const mlir::Value operand : op->getOperands())
    operands.push_back(read(operand, column, offset, lanes, emitted));
  const Val result = codegen::emitPointwise(op, operands);
  emitted[{value, offset}] = result;
  return result;
}

void Region::write(mlir::Value result, Val first, int64_t count) const {
  const Val address = kernel_.rowAddress(result, row_);
  if (auto encode = result.getDefiningOp<hir::EncodeOp>()) {
    const Product &product = kernel_.target.product(*hir::encodingOf(result.getType()));
    return product.encodeInput(address, first, count, hir::widthOf(result),
                               reader(encode.getInput()));
  }
  forEachVector(count, kernel_.lanes(), [&](Val offset, int lanes) {
    store(address + (first + offset) * 4, reader(result)(first + offset, lanes));
  });
}

} // namespace rlxc::cpu
