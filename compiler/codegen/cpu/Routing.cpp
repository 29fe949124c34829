// Choosing a row's experts, and summing what they give.

#include "compiler/codegen/Math.h"
#include "compiler/codegen/cpu/RowOps.h"

using namespace rlxc::ir;

namespace rlxc::cpu {
namespace {

/// Keys are kept within ±kBound, so that a NaN score still gives valid experts. Those that are
/// out of the running, and the padding up to whole vectors, are kOut.
constexpr double kBound = 1e38;
constexpr double kOut = -3e38;

/// An array of keys in scratch memory.
class Keys {
public:
  Keys(Val address, int64_t count, int lanes)
      : address_(address), count_(llvm::alignTo(count, lanes)), lanes_(lanes) {}

  Val at(Val index) const { return address_ + index * 4; }

  void clear() const {
    loop(0, count_, lanes_, [&](Val index) { store(at(index), splat(kOut, f32[lanes_])); });
  }

  /// The greatest key and its first index. It is then out of the running.
  std::pair<Val, Val> takeBest() const {
    auto fold = [&](Val start, llvm::function_ref<Val(Val, Val)> combine,
                    llvm::function_ref<Val(Val keys, Val index)> term) {
      const Vals folded = loop(0, count_, lanes_, {start}, [&](Val index, const Vals &soFar) {
        return Vals{combine(soFar[0], term(load(at(index), f32[lanes_]), index))};
      });
      return reduce(folded[0], combine);
    };
    const Val best = fold(splat(kOut, f32[lanes_]), ir::max, [](Val keys, Val) { return keys; });
    const Val first = fold(splat(count_, i32[lanes_]), ir::min, [&](Val keys, Val index) {
      const Val indices = convert(index, i32) + fromLanes(i32[lanes_], std::identity());
      return select(keys < best, count_, indices);
    });
    store(at(convert(first, i64)), kOut);
    return {best, convert(first, i64)};
  }

private:
  Val address_;
  int64_t count_;
  int lanes_;
};

/// Writes the chosen experts' numbers to `chosen`, as i64.
void chooseExperts(const RowTask &task, hir::RouteOp op, Val chosen) {
  const auto &[kernel, row, region, out] = task;
  const int width = kernel.lanes();
  const int64_t groups = op.getGroups();
  const int64_t kept = op.getKept();
  const int64_t size = hir::widthOf(op.getScores()) / groups;
  const int64_t stride = llvm::alignTo(size, width);
  const Keys keys(kernel.allocate(groups * stride * 4), groups * stride, width);
  auto enter = [&](Val group) {
    forEachVector(size, width, [&](Val offset, int lanes) {
      const Val key = region.reader(op.getScores())(group * size + offset, lanes) +
                      region.reader(op.getBias())(group * size + offset, lanes);
      store(keys.at(group * stride + offset), select(-kBound < key, min(key, kBound), -kBound));
    });
  };

  keys.clear();
  loop(groups, enter);
  if (kept < groups) {
    const Keys strengths(kernel.allocate(llvm::alignTo(groups, width) * 4), groups, width);
    strengths.clear();
    loop(groups, [&](Val group) {
      const Keys members(keys.at(group * stride), size, width);
      const Val best = members.takeBest().first;
      store(strengths.at(group), best + members.takeBest().first);
    });
    keys.clear();
    loop(kept, [&](Val) { enter(strengths.takeBest().second); });
  }
  loop(hir::widthOf(op) / 2, [&](Val choice) {
    const Val index = keys.takeBest().second;
    store(chosen + choice * 8, index / stride * size + index % stride);
  });
}

} // namespace

void compute(const RowTask &task, hir::RouteOp op) {
  const auto &[kernel, row, region, out] = task;
  const int64_t count = hir::widthOf(op) / 2;
  const Val chosen = kernel.allocate(count * 8);
  chooseExperts(task, op, chosen);

  auto ofChoice = [&](mlir::Value vector, Val choice) {
    return lane(region.reader(vector)(load(chosen + choice * 8, i64), 1), 0);
  };
  const Val shares = out + count * 4;
  const Val total = loop(0, count, 1, {1e-20}, [&](Val choice, const Vals &soFar) {
    Val share = ofChoice(op.getScores(), choice);
    if (op.getShares() == hir::Shares::Softmax)
      share = exp(share - ofChoice(op.getScores(), 0));
    store(out + choice * 4, convert(load(chosen + choice * 8, i64), f32));
    store(shares + choice * 4, share);
    return Vals{soFar[0] + share};
  })[0];
  loop(count, [&](Val choice) {
    const Val share = load(shares + choice * 4, f32);
    store(shares + choice * 4, (op.getShares() == hir::Shares::Plain ? share : share / total) *
                                   ofChoice(op.getScales(), choice));
  });
}

void compute(const RowTask &task, hir::CombineOp op) {
  const auto &[kernel, row, region, out] = task;
  const int64_t width = hir::widthOf(op);
  const int64_t count = hir::widthOf(op.getRoutes()) / 2;
  forEachVector(width, 4 * kernel.lanes(), [&](Val offset, int lanes) {
    auto add = [&](Val choice, const Vals &sums) {
      const Val share = lane(region.reader(op.getRoutes())(choice + count, 1), 0);
      const Val piece = region.reader(op.getInput())(choice * width + offset, lanes);
      return Vals{mulAdd(piece, share, sums[0])};
    };
    store(out + offset * 4, loop(0, count, 1, {splat(0.0, f32[lanes])}, add)[0]);
  });
}

} // namespace rlxc::cpu
