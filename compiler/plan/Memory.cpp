#include "compiler/plan/Memory.h"

#include "compiler/weights/Layout.h"

#include <map>

using namespace mlir;

namespace rlxc {
namespace {

/// The most positions that any reader of a cache looks back over.
int64_t widestWindow(Value cache, int64_t context) {
  int64_t widest = 1;
  for (OpOperand &use : cache.getUses()) {
    func::FuncOp kernel = hir::kernelOf(cast<hir::DispatchOp>(use.getOwner()));
    for (Operation *reader : kernel.getArgument(use.getOperandNumber()).getUsers())
      widest =
          std::max<int64_t>(widest, cast<hir::AttentionOp>(reader).getWindow().value_or(context));
  }
  return widest;
}

bool isUsedAfter(Value value, Operation *op) {
  return llvm::any_of(value.getUsers(), [&](Operation *user) { return op->isBeforeInBlock(user); });
}

} // namespace

ArenaPlan::ArenaPlan(func::FuncOp forward, function_ref<int64_t(Value)> rowBytes) {
  const Value output = forward.front().getTerminator()->getOperand(0);
  std::map<uint64_t, Value> alive; // By offset.
  for (auto dispatch : forward.getOps<hir::DispatchOp>()) {
    for (const Value result : dispatch.getResults()) {
      if (!hir::isRowTensor(result.getType()) || result == output)
        continue;
      // The first gap that is large enough.
      Slot slot{0, llvm::alignTo(rowBytes(result), rlx::abi::kAlignment)};
      for (const auto &[offset, value] : alive) {
        if (slot.offset + slot.size <= offset)
          break;
        slot.offset = offset + slots[value].size;
      }
      slots[result] = slot;
      alive[slot.offset] = result;
      bytesPerRow = std::max(bytesPerRow, slot.offset + slot.size);
    }
    std::erase_if(alive, [&](const auto &entry) { return !isUsedAfter(entry.second, dispatch); });
  }
}

CachePlan::CachePlan(func::FuncOp forward, const hir::Interface &interface) {
  const int64_t context = interface.context;
  std::vector<Value> owners; // Of the places so far.
  for (auto dispatch : forward.getOps<hir::DispatchOp>())
    for (const Value result : dispatch.getResults()) {
      auto type = dyn_cast<hir::CacheType>(result.getType());
      if (!type)
        continue;
      // Only the same layout keeps the positions that nobody writes finite.
      const auto finished = std::ranges::find_if(owners, [&](Value owner) {
        return owner.getType() == type && owner.getDefiningOp() != dispatch &&
               !isUsedAfter(owner, dispatch);
      });
      if (interface.encoder && finished != owners.end()) {
        const Slot slot = slots[std::exchange(*finished, result)];
        slots[result] = slot;
        continue;
      }
      owners.push_back(result);
      const int64_t widest = interface.encoder ? context : widestWindow(result, context);
      const int64_t window = widest < context ? widest : 0;
      const uint32_t group = std::ranges::find(groups, window, &Group::window) - groups.begin();
      if (group == groups.size())
        groups.push_back({window, 0});
      const uint64_t bytes = CacheLayout(type).bytes;
      slots[result] = {group, groups[group].pageBytes, bytes};
      groups[group].pageBytes += bytes;
    }
}

} // namespace rlxc
