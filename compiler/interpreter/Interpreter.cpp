#include "compiler/interpreter/Interpreter.h"

#include "compiler/interpreter/Operations.h"
#include "runtime/support/Fail.h"

#include "llvm/ADT/TypeSwitch.h"

#include <cmath>
#include <numeric>

namespace rlxc::interpreter {
namespace {

using namespace hir;

using Shared = std::shared_ptr<const Data>;

/// The values of one run of one function.
class Frame {
public:
  Frame(std::span<const Row> rows, const WeightReader &readWeight)
      : rows_(rows), readWeight_(readWeight) {}

  std::vector<Shared> call(mlir::func::FuncOp function, llvm::ArrayRef<Shared> arguments) {
    for (const auto [argument, data] : llvm::zip_equal(function.getArguments(), arguments))
      values_[argument] = data;
    for (mlir::Operation &op : function.front().without_terminator())
      execute(&op);
    return operandsOf(function.front().getTerminator());
  }

  /// Computes a constant and all that it depends on.
  const Data &demand(mlir::Value value) {
    if (!values_.contains(value)) {
      mlir::Operation *op = value.getDefiningOp();
      if (!op || !isConstant(op))
        rlx::fail("internal error: a value that depends on the rows is not a constant");
      for (const mlir::Value operand : op->getOperands())
        demand(operand);
      execute(op);
    }
    return at(value);
  }

private:
  const Data &at(mlir::Value value) const { return *values_.at(value); }

  std::vector<Shared> operandsOf(mlir::Operation *op) const {
    std::vector<Shared> operands;
    for (const mlir::Value operand : op->getOperands())
      operands.push_back(values_.at(operand));
    return operands;
  }

  void execute(mlir::Operation *op) {
    if (auto dispatch = mlir::dyn_cast<DispatchOp>(op)) {
      const auto results = Frame(rows_, readWeight_).call(kernelOf(dispatch), operandsOf(op));
      for (const auto [result, data] : llvm::zip_equal(op->getResults(), results))
        values_[result] = data;
      return;
    }
    Data out{.rows = rowsOf(op)};
    llvm::TypeSwitch<mlir::Operation *>(op)
        .Case<WeightOp, EmbeddingOp, InputOp, SpliceOp, RotationOp, PickOp, GatherOp, AttentionOp>(
            [&](auto known) { compute(known, out); })
        .Default([&](mlir::Operation *other) {
          if (!computeFromOperands(other, std::bind_front(&Frame::at, this), out))
            rlx::fail("the interpreter has no op {}", other->getName().getStringRef().str());
        });
    values_[op->getResult(0)] = std::make_shared<Data>(std::move(out));
  }

  /// An op works on the rows of its first operand, and only `pick` and `gather` join two sets.
  std::vector<int32_t> rowsOf(mlir::Operation *op) const {
    if (op->getNumOperands() == 0)
      return {};
    const std::vector<int32_t> &rows = at(op->getOperand(0)).rows;
    for (const mlir::Value operand : op->getOperands()) {
      if (!isRowTensor(operand.getType()))
        continue;
      const std::vector<int32_t> &own = at(operand).rows;
      if (mlir::isa<PickOp, GatherOp>(op) ? own.size() != rows_.size() : own != rows)
        rlx::fail("an operand of {} has the wrong rows", op->getName().getStringRef().str());
    }
    return rows;
  }

  void compute(WeightOp op, Data &out) const {
    const std::vector<float> numbers = readWeight_(op.getTensor());
    const size_t end = op.getOffset() + sizeOf(op);
    if (numbers.size() < end)
      rlx::fail("tensor {} holds {} numbers, not {}", op.getTensor().str(), numbers.size(), end);
    out.append(std::span(numbers).subspan(op.getOffset(), sizeOf(op)));
  }

  void compute(EmbeddingOp op, Data &out) const {
    const auto entries = static_cast<int32_t>(shapeOf(op.getTable())[0]);
    const int64_t width = widthOf(op.getTable());
    for (const int32_t index : out.rows) {
      const Row &row = rows_[index];
      const int32_t entry =
          op.getIndex() == Index::Token
              ? row.token
              : std::clamp(op.getIndex() == Index::X ? row.x : row.y, 0, entries - 1);
      if (entry < 0 || entry >= entries)
        rlx::fail("token id {} is outside the vocabulary of {} tokens", entry, entries);
      out.append(std::span(at(op.getTable()).numbers).subspan(entry * width, width));
    }
  }

  void compute(InputOp op, Data &out) const {
    for (const int32_t index : out.rows) {
      const size_t end = out.numbers.size() + widthOf(op);
      out.append(rows_[index].values);
      out.numbers.resize(end);
    }
  }

  void compute(SpliceOp op, Data &out) const {
    for (size_t r = 0; r < out.rows.size(); ++r)
      out.append(at(rows_[out.rows[r]].values.empty() ? op.getOtherwise() : op.getGiven()).row(r));
  }

  void compute(RotationOp op, Data &out) const {
    const llvm::ArrayRef<float> frequencies = op.getFrequencies();
    for (const int32_t index : out.rows) {
      const Row &row = rows_[index];
      const auto angle = [&](size_t i) -> double {
        const int32_t onGrid = i < frequencies.size() / 2 ? row.x : row.y;
        return static_cast<float>(op.getGrid() ? onGrid : row.position) * frequencies[i];
      };
      for (size_t i = 0; i < frequencies.size(); ++i)
        out.numbers.push_back(std::cos(angle(i)));
      for (size_t i = 0; i < frequencies.size(); ++i)
        out.numbers.push_back(std::sin(angle(i)));
    }
  }

  void compute(GatherOp op, Data &out) const {
    const int64_t width = widthOf(op.getInput());
    for (const int32_t index : out.rows)
      for (int64_t piece = 0; piece < widthOf(op) / width; ++piece) {
        const int64_t position = rows_[index].position + op.getFrom() + piece;
        const auto found = std::ranges::find_if(rows_, [&](const Row &other) {
          return other.sequence == rows_[index].sequence && other.position == position;
        });
        if (found == rows_.end())
          out.numbers.resize(out.numbers.size() + width);
        else
          out.append(at(op.getInput()).row(found - rows_.begin()));
      }
  }

  void compute(PickOp op, Data &out) const {
    for (const int32_t index : out.rows)
      out.append(at(op.getInput()).row(index));
  }

  /// The entries of the cache that a row sees.
  std::vector<std::span<const float>> visible(AttentionOp op, const Row &row) const {
    const auto window = static_cast<int64_t>(op.getWindow().value_or(INT64_MAX));
    const int32_t last = op.getLookAhead() ? row.spanEnd - 1 : row.position;
    const Data &cache = at(op.getCache());
    std::vector<std::span<const float>> entries;
    for (size_t r = 0; r < cache.rows.size(); ++r) {
      const Row &other = rows_[cache.rows[r]];
      if (other.sequence == row.sequence && row.position - other.position < window &&
          other.position <= last)
        entries.push_back(cache.row(r));
    }
    return entries;
  }

  void compute(AttentionOp op, Data &out) const {
    const size_t kvHeads = op.getCache().getType().getHeads();
    const size_t size = op.getCache().getType().getHeadSize();
    const size_t heads = widthOf(op) / size;
    const double cap = op.getSoftcap() ? op.getSoftcap()->convertToFloat() : 0;
    const std::span<const float> relative =
        op.getRelative() ? at(op.getRelative()).numbers : std::span<const float>();
    for (size_t r = 0; r < out.rows.size(); ++r) {
      const auto entries = visible(op, rows_[out.rows[r]]);
      for (size_t head = 0; head < heads; ++head) {
        const auto query = at(op.getQueries()).row(r).subspan(head * size, size);
        const size_t key = head / (heads / kvHeads) * size;
        const size_t value = kvHeads * size + key;

        std::vector<double> scores;
        double top = -HUGE_VAL;
        for (const auto entry : entries) {
          double score = dot(query, entry.subspan(key, size));
          if (!relative.empty()) { // The last entry is the row's own.
            const size_t distance = entries.size() - 1 - scores.size();
            score += dot(query, relative.subspan((distance * heads + head) * size, size));
          }
          scores.push_back(cap > 0 ? softcap(score, cap) : score);
          top = std::max(top, scores.back());
        }
        std::vector<double> sums(size);
        double total = 0;
        for (const auto [entry, score] : llvm::zip_equal(entries, scores)) {
          const double weight = std::exp(score - top);
          total += weight;
          for (size_t i = 0; i < size; ++i)
            sums[i] += weight * entry[value + i];
        }
        for (const double sum : sums)
          out.numbers.push_back(sum / total);
      }
    }
  }

  std::span<const Row> rows_;
  const WeightReader &readWeight_;
  llvm::DenseMap<mlir::Value, Shared> values_;
};

} // namespace

std::vector<float> evaluateConstant(mlir::Value constant, const WeightReader &readWeight) {
  return Frame({}, readWeight).demand(constant).numbers;
}

std::vector<float> run(mlir::ModuleOp module, std::span<const Row> rows,
                       std::span<const int32_t> asked, const WeightReader &readWeight) {
  auto forward = module.lookupSymbol<mlir::func::FuncOp>(kForward);
  if (!forward || forward.getNumArguments() != 2 || forward.getNumResults() != 1)
    rlx::fail("the module needs a function @forward(%rows, %asked) with one result");
  int32_t previous = -1;
  for (const int32_t index : asked) {
    if (index <= previous || index >= std::ssize(rows))
      rlx::fail("asked rows must ascend from 0 to below {}, but {} does not", rows.size(), index);
    previous = index;
  }

  const auto all = std::make_shared<Data>();
  all->rows.resize(rows.size());
  std::iota(all->rows.begin(), all->rows.end(), 0);
  const auto some = std::make_shared<Data>();
  some->rows.assign(asked.begin(), asked.end());
  return Frame(rows, readWeight).call(forward, {all, some}).front()->numbers;
}

} // namespace rlxc::interpreter
