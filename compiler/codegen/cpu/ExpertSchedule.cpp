// A pair is a row with one of its chosen experts. A first phase sorts the pairs by expert, into
// batches. A task then gathers a batch's rows and takes them through that expert's panels, as a
// matmul would. So each expert that any row chose is read once.

#include "compiler/codegen/cpu/Panels.h"
#include "compiler/codegen/cpu/Region.h"

using namespace rlxc::ir;

namespace rlxc::cpu {
namespace {

/// Batches are cut into slices of their panels until each thread has about this many tasks.
constexpr int64_t kTasksPerThread = 4;

/// An array of i32 in the workspace.
class Integers {
public:
  explicit Integers(Val address) : address_(address) {}

  Val operator[](Val index) const { return convert(load(address_ + index * 4, i32), i64); }
  void set(Val index, Val value) const { store(address_ + index * 4, convert(value, i32)); }
  Integers from(Val index) const { return Integers(address_ + index * 4); }

private:
  Val address_;
};

class ExpertEmitter {
public:
  explicit ExpertEmitter(Kernel &kernel)
      : kernel_(kernel), parts_(kernel.body().getOps<hir::ExpertMatmulOp>()), op_(parts_.front()),
        matrix_(MatrixLayout::readBy(op_)), product_(kernel.target.product(matrix_.encoding)),
        chosen_(op_.chosen()), blocks_(panelsFor(matrix_.columns)) {}

  void emit() {
    kernel_.info.workspaceBytes = llvm::alignTo((matrix_.copies + 1) * 4, rlx::abi::kAlignment);
    kernel_.info.workspaceBytesPerRow =
        llvm::alignTo(chosen_ * (1 + kBatchFields) * 4, rlx::abi::kAlignment);
    kernel_.phase([] { return Val(1); }, [&](Val) { sort(); });
    // Tasks are counted before the routes are known, so some find nothing to do.
    kernel_.phase(
        [&] {
          return min(pairCount(), pairCount() / kMostBandRows + matrix_.copies) + wantedTasks();
        },
        [&](Val task) {
          const Val batches = cursors()[matrix_.copies];
          const Val slices = min(ceilDiv(wantedTasks(), max(batches, 1)), blocks_);
          when(task < batches * slices, [&] {
            const Val slice = task % slices;
            run(batchAt(task / slices), slice * blocks_ / slices, (slice + 1) * blocks_ / slices);
          });
        });
  }

private:
  /// The fields of a batch.
  static constexpr int kExpert = 0, kFirstPair = 1, kRows = 2, kBatchFields = 3;

  Val pairCount() const { return kernel_.rowCount() * chosen_; }
  Val wantedTasks() const { return kernel_.threads() * kTasksPerThread; }

  // The workspace holds a cursor for each expert and the number of batches, the sorted pairs, and
  // the batches.
  Integers cursors() const { return Integers(kernel_.workspace()); }
  Integers pairs() const { return cursors().from(matrix_.copies + 1); }
  Integers batchAt(Val index) const { return pairs().from(pairCount() + index * kBatchFields); }

  /// Calls `body` for each pair, whose number is its row's times `chosen_` plus its choice's.
  void forEachPair(llvm::function_ref<void(Val pair, Val expert)> body) {
    loop(kernel_.rowCount(), [&](Val row) {
      loop(chosen_, [&](Val choice) {
        const Val number = load(kernel_.rowAddress(op_.getRoutes(), row) + choice * 4, f32);
        const Val expert = min(select(0.0 < number, number, 0.0), matrix_.copies - 1.0);
        body(row * chosen_ + choice, convert(expert, i64));
      });
    });
  }

  void sort() {
    loop(matrix_.copies, [&](Val expert) { cursors().set(expert, 0); });
    forEachPair([&](Val, Val expert) { cursors().set(expert, cursors()[expert] + 1); });
    const Vals ends = loop(0, matrix_.copies, 1, {0, 0}, [&](Val expert, const Vals &soFar) {
      const Val first = soFar[0];
      const Val end = first + cursors()[expert];
      cursors().set(expert, first);
      const Val wanted = select(kernel_.runsExpert(expert), end, first);
      const Vals batches =
          loop(first, wanted, kMostBandRows, {soFar[1]}, [&](Val pair, const Vals &index) {
            batchAt(index[0]).set(kExpert, expert);
            batchAt(index[0]).set(kFirstPair, pair);
            batchAt(index[0]).set(kRows, min(end - pair, kMostBandRows));
            return Vals{index[0] + 1};
          });
      return Vals{end, batches[0]};
    });
    cursors().set(matrix_.copies, ends[1]);
    forEachPair([&](Val pair, Val expert) {
      const Val place = cursors()[expert];
      pairs().set(place, pair);
      cursors().set(expert, place + 1);
    });
  }

  void gatherRow(Val pair, Val into) {
    const mlir::Value input = op_.getInput();
    const Val from = kernel_.rowAddress(input, pair / chosen_);
    if (!hir::encodingOf(input.getType())) {
      const Val piece = op_.sharesInput() ? from : from + pair % chosen_ * (matrix_.depth * 4);
      return product_.encodeInput(into, 0, matrix_.depth, matrix_.depth, rowInMemory(piece));
    }
    loop(0, kernel_.target.rowBytes(input), rlx::abi::kAlignment, [&](Val offset) {
      store(into + offset, load(from + offset, i32[rlx::abi::kAlignment / 4]));
    });
  }

  void run(const Integers &batch, Val firstBlock, Val endBlock) {
    const Integers own = pairs().from(batch[kFirstPair]);
    const Val rows = batch[kRows];
    const int64_t stride = product_.inputRowBytes(matrix_.depth);
    const Val input = kernel_.allocate(kMostBandRows * stride);
    loop(rows, [&](Val row) { gatherRow(own[row], input + row * stride); });

    const Val firstPanel = batch[kExpert] * blocks_;
    const auto panelOf = [&](Val block, Val part) {
      Val weights = kernel_.operand(op_.getWeight());
      for (size_t index = 1; index < parts_.size(); ++index)
        weights = select(equal(part, index), kernel_.operand(parts_[index].getWeight()), weights);
      return weights + (firstPanel + block) * matrix_.panelBytes();
    };
    const auto finish = [&](Val row, Val block, int64_t columns,
                            llvm::function_ref<Val(int)> sums) {
      const Val first = own[row] % chosen_ * matrix_.columns + block * kPanelColumns;
      Region region(kernel_, own[row] / chosen_);
      for (const auto [index, part] : llvm::enumerate(parts_))
        region.bind(part, rowInMemory(sums(index), first));
      for (const mlir::Value result : kernel_.results())
        region.write(result, first, columns);
    };

    // Few rows take several distant panels side by side, as in Panels.cpp.
    const Val streaming = rows <= Product::kStreamRows;
    const Val blocks = endBlock - firstBlock;
    const Val step = select(streaming, max(blocks / kernel_.streams(), 1), blocks);
    MatrixLayout all = matrix_;
    all.parts = std::ssize(parts_);
    loop(step, [&](Val turn) {
      const auto blockAt = [&](Val index) { return firstBlock + turn + index * step; };
      runPanelTask(kernel_, product_, all,
                   {input, stride, rows, streaming, ceilDiv(blocks - turn, step), blockAt, panelOf},
                   finish);
    });
  }

  Kernel &kernel_;
  /// They differ only in their weights.
  llvm::SmallVector<hir::ExpertMatmulOp> parts_;
  hir::ExpertMatmulOp op_;
  const MatrixLayout matrix_;
  const Product &product_;
  const int64_t chosen_;
  const int64_t blocks_;
};

} // namespace

void scheduleExperts(Kernel &kernel) { ExpertEmitter(kernel).emit(); }

} // namespace rlxc::cpu
