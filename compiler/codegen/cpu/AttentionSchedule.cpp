// Attention takes a block of rows and one cache head at a time, with every query head of that
// head's group as a further row, so keys and values are read once and never copied.
//
// Each page of the cache is a segment with a softmax of its own. A segment's partial result is its
// greatest score, its sum of weights and its weighted values, and partials are folded in order of
// position. When there are too few blocks to keep the threads busy, a first phase computes the
// partials in parallel; otherwise each is folded as soon as it is made. Positions that a row does
// not see add exact zeros, so both ways, and any choice of blocks, give the same bits.

#include "compiler/codegen/Math.h"
#include "compiler/codegen/cpu/Instructions.h"
#include "compiler/codegen/cpu/Region.h"

using namespace rlxc::ir;
using rlx::abi::kBlockRows;
using rlx::abi::kPagePositions;

namespace rlxc::cpu {
namespace {

/// The most rows for which segments are computed in parallel. It bounds the workspace.
constexpr int64_t kMostSplitRows = kBlockRows;
/// A masked score is so far below the least maximum that its weight is 0 even in an empty segment.
constexpr double kMasked = -3e38;
constexpr double kLeastMaximum = -1e30;

/// A half-open range of positions.
struct Range {
  Val begin;
  Val end;

  Val firstSegment() const { return begin / kPagePositions; }
  Val endSegment() const { return ceilDiv(end, kPagePositions); }
};

/// The queries of one block and one cache head. Query q is of row q / group and head q % group.
struct Work {
  Val head;
  Val firstRow;
  Val rows;
  Val queries;
  /// All that any of its rows see.
  Range range;
};

/// A partial result or the running fold, for some number of queries: panels of weighted values as
/// Product writes them, then the maxima, then the sums of weights.
class Partial {
public:
  Partial(Val address, Val queries, int64_t panels)
      : address_(address), queries_(queries), panels_(panels) {}

  static int64_t bytesPerQuery(int64_t panels) {
    return panels * kSumsRowBytes + rlx::abi::kAlignment;
  }

  Val values(Val panel, Val query) const {
    return address_ + (panel * queries_ + query) * kSumsRowBytes;
  }
  Val maximum(Val query) const { return values(panels_, 0) + query * 4; }
  Val weight(Val query) const { return maximum(queries_ + query); }

private:
  Val address_;
  Val queries_;
  int64_t panels_;
};

class AttentionEmitter {
public:
  AttentionEmitter(Kernel &kernel, hir::AttentionOp op)
      : kernel_(kernel), op_(op), layout_(op.getCache().getType()),
        product_(kernel.target.product(op.getCache().getType().getEncoding())),
        heads_(op.getCache().getType().getHeads()),
        headSize_(op.getCache().getType().getHeadSize()),
        group_(hir::widthOf(op) / (heads_ * headSize_)),
        mostQueries_((kernel.interface.encoder ? rlx::abi::kEncoderBlockRows : kBlockRows) *
                     group_),
        partialBytes_(Partial::bytesPerQuery(layout_.valuePanels)) {}

  void emit() {
    kernel_.info.workspaceBytes = llvm::divideCeil(kernel_.interface.context, kPagePositions) *
                                  heads_ * kMostSplitRows * group_ * partialBytes_;
    kernel_.phase([&] { return kernel_.blockCount() * heads_ * splitSegments(); },
                  [&](Val task) { runSegment(task); });
    kernel_.phase([&] { return kernel_.blockCount() * heads_; }, [&](Val task) { runFold(task); });
  }

private:
  Range rangeOf(Val rowIndex) {
    const Row row = kernel_.row(rowIndex);
    const Val next = row.position() + 1;
    return {op_.getWindow() ? max(next - *op_.getWindow(), 0) : 0,
            op_.getLookAhead() ? row.spanEnd() : next};
  }

  Work workOf(Val block, Val head) {
    const auto [first, rows] = kernel_.block(block);
    const Range range{rangeOf(first).begin, rangeOf(first + rows - 1).end};
    return {head, first, rows, rows * group_, range};
  }

  /// The most segments of any block if the first phase is worth running, and otherwise 0.
  Val splitSegments() {
    const Val threads = kernel_.threads();
    const Val split = (kernel_.rowCount() <= kMostSplitRows) & (1 < threads) &
                      (kernel_.blockCount() * heads_ < threads * 4);
    const Val most =
        loop(0, select(split, kernel_.blockCount(), 0), 1, {0}, [&](Val block, const Vals &soFar) {
          const Range range = workOf(block, 0).range;
          return Vals{max(soFar[0], range.endSegment() - range.firstSegment())};
        })[0];
    return select(1 < most, most, 0);
  }

  Partial partialAt(Val address, const Work &work) const {
    return {address, work.queries, layout_.valuePanels};
  }

  Val inWorkspace(const Work &work, Val segment) {
    const Val slab = (segment - work.range.firstSegment()) * heads_ + work.head;
    return kernel_.workspace() +
           (slab * kernel_.rowCount() + work.firstRow) * (group_ * partialBytes_);
  }

  void runSegment(Val task) {
    const Val segments = splitSegments();
    const Work work = workOf(task / segments / heads_, task / segments % heads_);
    const Val segment = work.range.firstSegment() + task % segments;
    allocateBuffers();
    when(segment < work.range.endSegment(), [&] {
      encodeQueries(work);
      computeSegment(work, segment, partialAt(inWorkspace(work, segment), work));
    });
  }

  void runFold(Val task) {
    // Later blocks see more, and go first so that the threads end together.
    const Work work = workOf(kernel_.blockCount() - 1 - task / heads_, task % heads_);
    const Val unsplit = equal(splitSegments(), 0);
    allocateBuffers();
    const Val own = kernel_.allocate(mostQueries_ * partialBytes_);
    const Partial total = partialAt(kernel_.allocate(mostQueries_ * partialBytes_), work);
    clear(work, total);
    when(unsplit, [&] { encodeQueries(work); });
    loop(work.range.firstSegment(), work.range.endSegment(), 1, [&](Val segment) {
      const Partial partial = partialAt(select(unsplit, own, inWorkspace(work, segment)), work);
      when(unsplit, [&] { computeSegment(work, segment, partial); });
      fold(work, partial, total);
    });
    finish(work, total);
  }

  void allocateBuffers() {
    queries_ = kernel_.allocate(mostQueries_ * product_.inputRowBytes(headSize_));
    scores_ = kernel_.allocate(mostQueries_ * CacheLayout::kKeyPanels * kSumsRowBytes);
    weights_ = kernel_.allocate(mostQueries_ * product_.inputRowBytes(kPagePositions));
    staging_ = kernel_.allocate(product_.scratchBytes());
  }

  /// Calls `body` with each query's index, its row, and the first column of its head.
  void forEachQuery(const Work &work, llvm::function_ref<void(Val, Val, Val)> body) const {
    loop(work.rows, [&](Val row) {
      loop(group_, [&](Val member) {
        body(row * group_ + member, work.firstRow + row, (work.head * group_ + member) * headSize_);
      });
    });
  }

  void encodeQueries(const Work &work) {
    forEachQuery(work, [&](Val query, Val row, Val firstColumn) {
      const Region region(kernel_, row);
      const RowReader read = region.reader(op_.getQueries());
      product_.encodeInput(
          queries_ + query * product_.inputRowBytes(headSize_), 0, headSize_, headSize_,
          [&](Val column, int lanes) { return read(firstColumn + column, lanes); });
    });
  }

  Val scoreAddress(Val query, Val slot) const {
    return scores_ + (slot / kPanelColumns * mostQueries_ + query) * kSumsRowBytes +
           slot % kPanelColumns * 4;
  }

  void computeSegment(const Work &work, Val segment, const Partial &partial) {
    const Val start = segment * kPagePositions;
    const Range slots{max(work.range.begin - start, 0),
                      min(work.range.end - start, kPagePositions)};
    const Val head =
        kernel_.cachePage(op_.getCache(), kernel_.row(work.firstRow).sequence(), segment) +
        work.head * layout_.headBytes;

    loop(slots.begin / kPanelColumns, ceilDiv(slots.end, kPanelColumns), 1, [&](Val panel) {
      product_.multiply({.input = queries_,
                         .inputStride = product_.inputRowBytes(headSize_),
                         .rows = work.queries,
                         .panel = head + panel * layout_.keyPanelBytes,
                         .units = layout_.panel.units(headSize_),
                         .sums = scoreAddress(0, panel * kPanelColumns),
                         .scratch = staging_,
                         .beginColumn = max(slots.begin - panel * kPanelColumns, 0),
                         .endColumn = min(slots.end - panel * kPanelColumns, kPanelColumns)});
    });
    if (op_.getRelative())
      addRelativeScores(work, start);
    softmax(work, start, slots, partial);
    const Val firstUnit = slots.begin / layout_.panel.unitDepth;
    loop(layout_.valuePanels, [&](Val panel) {
      product_.multiply({.input = weights_ + firstUnit * product_.inputUnitBytes(),
                         .inputStride = product_.inputRowBytes(kPagePositions),
                         .rows = work.queries,
                         .panel = head + (layout_.valuesOffset + panel * layout_.valuePanelBytes +
                                          firstUnit * layout_.panel.unitBytes),
                         .units = ceilDiv(slots.end, layout_.panel.unitDepth) - firstUnit,
                         .sums = partial.values(panel, 0),
                         .scratch = staging_,
                         .endColumn = min(headSize_ - panel * kPanelColumns, kPanelColumns)});
    });
  }

  void addRelativeScores(const Work &work, Val start) {
    forEachQuery(work, [&](Val query, Val row, Val firstColumn) {
      const Region region(kernel_, row);
      const RowReader queries = region.reader(op_.getQueries());
      const RowReader keys = region.reader(op_.getRelative());
      const Range seen = rangeOf(row);
      loop(max(seen.begin, start), min(seen.end, start + kPagePositions), 1, [&](Val position) {
        const Val key = (seen.end - 1 - position) * hir::widthOf(op_) + firstColumn;
        const Val added = sumOver(headSize_, kernel_.lanes(), [&](Val sum, Val offset, int lanes) {
          return mulAdd(lanesOf(queries(firstColumn + offset, lanes), 0, sum.lanes()),
                        lanesOf(keys(key + offset, lanes), 0, sum.lanes()), sum);
        });
        const Val address = scoreAddress(query, position - start);
        store(address, load(address, f32) + added);
      });
    });
  }

  /// Turns the scores in `slots` into encoded weights. The passes are separate loops over all
  /// queries, so that one query's reduction overlaps with the next one's work.
  void softmax(const Work &work, Val start, const Range &slots, const Partial &partial) {
    const int lanes = kernel_.lanes();
    const Val firstSlot = slots.begin / lanes * lanes;
    forEachQuery(work, [&](Val query, Val row, Val) {
      const Range seen = rangeOf(row);
      auto cap = [&](Val slot, const Vals &greatest) {
        Val score = load(scoreAddress(query, slot), f32[lanes]);
        if (op_.getSoftcap())
          score = softcap(score, op_.getSoftcap()->convertToFloat());
        const Val position = convert(start + slot, i32) + fromLanes(i32[lanes], std::identity());
        score = select((convert(seen.begin, i32) <= position) & (position < convert(seen.end, i32)),
                       score, kMasked);
        // Pinned, or LLVM makes this a masked store, which is slow on AMD's processors.
        store(scoreAddress(query, slot), pin(kernel_.target.machine, score));
        return Vals{max(greatest[0], score)};
      };
      const Vals greatest =
          loop(firstSlot, slots.end, lanes, {splat(kLeastMaximum, f32[lanes])}, cap);
      store(partial.maximum(query), reduce(greatest[0], ir::max));
    });
    loop(work.queries, [&](Val query) {
      const Val greatest = load(partial.maximum(query), f32);
      auto weigh = [&](Val slot, const Vals &sum) {
        const Val weight = exp(load(scoreAddress(query, slot), f32[lanes]) - greatest);
        product_.encodeInput(weights_ + query * product_.inputRowBytes(kPagePositions), slot, lanes,
                             kPagePositions, [&](Val, int) { return weight; });
        return Vals{sum[0] + weight};
      };
      const Vals sum = loop(firstSlot, slots.end, lanes, {splat(0.0, f32[lanes])}, weigh);
      store(partial.weight(query), reduce(sum[0], std::plus<>()));
    });
  }

  /// Calls `body` with the offset of each vector in a query's weighted values.
  void forEachValue(const Work &work, llvm::function_ref<void(Val offset)> body) const {
    auto inPanel = [&](Val panel, int64_t columns) {
      for (int64_t column = 0; column < columns; column += kernel_.lanes())
        body(panel * work.queries * kSumsRowBytes + column * 4);
    };
    loop(headSize_ / kPanelColumns, [&](Val panel) { inPanel(panel, kPanelColumns); });
    inPanel(headSize_ / kPanelColumns, headSize_ % kPanelColumns);
  }

  void clear(const Work &work, const Partial &total) {
    loop(work.queries, [&](Val query) {
      store(total.maximum(query), kLeastMaximum);
      store(total.weight(query), 0.0);
      forEachValue(work, [&](Val offset) {
        store(total.values(0, query) + offset, splat(0.0, f32[kernel_.lanes()]));
      });
    });
  }

  void fold(const Work &work, const Partial &partial, const Partial &total) {
    loop(work.queries, [&](Val query) {
      const Val before = load(total.maximum(query), f32);
      const Val added = load(partial.maximum(query), f32);
      const Val greatest = max(before, added);
      // The side with the greater maximum keeps its scale, so one exponential is enough.
      const Val shrink = exp(min(before, added) - greatest);
      const Val totalScale = select(before < added, shrink, 1.0);
      const Val partialScale = select(before < added, 1.0, shrink);
      auto combine = [&](Val into, Val from, Type type) {
        store(into, mulAdd(load(from, type), partialScale, load(into, type) * totalScale));
      };
      store(total.maximum(query), greatest);
      combine(total.weight(query), partial.weight(query), f32);
      forEachValue(work, [&](Val offset) {
        combine(total.values(0, query) + offset, partial.values(0, query) + offset,
                f32[kernel_.lanes()]);
      });
    });
  }

  void finish(const Work &work, const Partial &total) {
    forEachQuery(work, [&](Val query, Val row, Val firstColumn) {
      const Val scale = 1.0 / load(total.weight(query), f32);
      Region region(kernel_, row);
      region.bind(op_, [&](Val column, int lanes) {
        const Val inHead = column - firstColumn;
        const Val address =
            total.values(inHead / kPanelColumns, query) + inHead % kPanelColumns * 4;
        return load(address, f32[lanes]) * scale;
      });
      for (const mlir::Value result : kernel_.results())
        region.write(result, firstColumn, headSize_);
    });
  }

  Kernel &kernel_;
  hir::AttentionOp op_;
  const CacheLayout layout_;
  const Product &product_;
  const int64_t heads_;
  const int64_t headSize_;
  /// The query heads for each cache head.
  const int64_t group_;
  const int64_t mostQueries_;
  const int64_t partialBytes_;
  Val queries_;
  Val scores_;
  Val weights_;
  Val staging_;
};

} // namespace

void scheduleAttention(Kernel &kernel, hir::AttentionOp attention) {
  AttentionEmitter(kernel, attention).emit();
}

} // namespace rlxc::cpu
