#include "compiler/interpreter/Interpreter.h"

#include "runtime/support/Fail.h"

#include "llvm/ADT/TypeSwitch.h"

#include <cmath>
#include <numbers>
#include <numeric>

namespace rlxc::interpreter {
namespace {

using namespace hir;

/// Any value: a set of rows has no numbers, and a constant has no rows.
struct Data {
  /// Indices into the step's rows.
  std::vector<int32_t> rows;
  /// Row-major. For each row, a cache holds its keys and then its values.
  std::vector<float> numbers;

  std::span<const float> row(size_t index) const {
    const size_t width = numbers.size() / rows.size();
    return std::span(numbers).subspan(index * width, width);
  }
  void append(std::span<const float> more) {
    numbers.insert(numbers.end(), more.begin(), more.end());
  }
};

using Shared = std::shared_ptr<const Data>;

double dot(std::span<const float> a, std::span<const float> b) {
  double sum = 0;
  for (size_t i = 0; i < a.size(); ++i)
    sum += double{a[i]} * b[i];
  return sum;
}

double softcap(double x, double cap) { return cap * std::tanh(x / cap); }

double activate(Activation kind, double x) {
  switch (kind) {
  case Activation::Tanh:
    return std::tanh(x);
  case Activation::Silu:
    return x / (1 + std::exp(-x));
  case Activation::GeluTanh:
    return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
  }
  llvm_unreachable("unknown activation");
}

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
        .Case<WeightOp, ScalarOp, StackOp, AddOp, MulOp, ActivationOp, SoftcapOp, EmbeddingOp,
              RmsNormOp, RotationOp, RopeOp, SliceOp, PickOp, EncodeOp, CacheOp, MatmulOp,
              AttentionOp>([&](auto known) { compute(known, out); })
        .Default([](mlir::Operation *other) {
          rlx::fail("the interpreter has no op {}", other->getName().getStringRef().str());
        });
    values_[op->getResult(0)] = std::make_shared<Data>(std::move(out));
  }

  /// An op works on the rows of its first operand, and only `pick` joins two sets of rows.
  std::vector<int32_t> rowsOf(mlir::Operation *op) const {
    if (op->getNumOperands() == 0)
      return {};
    const std::vector<int32_t> &rows = at(op->getOperand(0)).rows;
    for (const mlir::Value operand : op->getOperands()) {
      if (!isRowTensor(operand.getType()))
        continue;
      const std::vector<int32_t> &own = at(operand).rows;
      if (mlir::isa<PickOp>(op) ? own.size() != rows_.size() : own != rows)
        rlx::fail("an operand of {} has the wrong rows", op->getName().getStringRef().str());
    }
    return rows;
  }

  void compute(WeightOp op, Data &out) const {
    out.numbers = readWeight_(op.getTensor());
    if (std::ssize(out.numbers) != op.getType().getNumElements())
      rlx::fail("tensor {} holds {} numbers, not {}", op.getTensor().str(), out.numbers.size(),
                op.getType().getNumElements());
  }

  static void compute(ScalarOp op, Data &out) { out.numbers = {op.getValue().convertToFloat()}; }

  void compute(StackOp op, Data &out) const {
    for (const mlir::Value part : op.getParts())
      out.append(at(part).numbers);
  }

  /// Every kind of `rhs` broadcasts by repeating.
  template <class Op, class Function> void combine(Op op, Data &out, Function function) const {
    const std::vector<float> &rhs = at(op.getRhs()).numbers;
    out.numbers = at(op.getLhs()).numbers;
    for (size_t i = 0; i < out.numbers.size(); ++i)
      out.numbers[i] = function(out.numbers[i], rhs[i % rhs.size()]);
  }

  void compute(AddOp op, Data &out) const { combine(op, out, std::plus<float>()); }

  void compute(MulOp op, Data &out) const { combine(op, out, std::multiplies<float>()); }

  void compute(ActivationOp op, Data &out) const {
    const Activation kind = op.getKind();
    for (const float x : at(op.getInput()).numbers)
      out.numbers.push_back(activate(kind, x));
  }

  void compute(SoftcapOp op, Data &out) const {
    const float cap = op.getCap().convertToFloat();
    for (const float x : at(op.getInput()).numbers)
      out.numbers.push_back(softcap(x, cap));
  }

  void compute(EmbeddingOp op, Data &out) const {
    const int64_t tokens = shapeOf(op.getTable())[0];
    const int64_t width = widthOf(op.getTable());
    for (const int32_t index : out.rows) {
      const int32_t token = rows_[index].token;
      if (token < 0 || token >= tokens)
        rlx::fail("token id {} is outside the vocabulary of {} tokens", token, tokens);
      out.append(std::span(at(op.getTable()).numbers).subspan(token * width, width));
    }
  }

  void compute(RmsNormOp op, Data &out) const {
    const std::span<const float> input = at(op.getInput()).numbers;
    const std::vector<float> &gain = at(op.getGain()).numbers;
    const float epsilon = op.getEpsilon().convertToFloat();
    for (size_t start = 0; start < input.size(); start += gain.size()) {
      const auto piece = input.subspan(start, gain.size());
      const double rms = std::sqrt(dot(piece, piece) / piece.size() + epsilon);
      for (size_t i = 0; i < piece.size(); ++i)
        out.numbers.push_back(piece[i] / rms * gain[i]);
    }
  }

  void compute(RotationOp op, Data &out) const {
    for (const int32_t index : out.rows) {
      const auto position = static_cast<float>(rows_[index].position);
      for (const float frequency : op.getFrequencies())
        out.numbers.push_back(std::cos(double{position * frequency}));
      for (const float frequency : op.getFrequencies())
        out.numbers.push_back(std::sin(double{position * frequency}));
    }
  }

  void compute(RopeOp op, Data &out) const {
    const size_t width = widthOf(op.getInput());
    const size_t angles = widthOf(op.getRotation()) / 2;
    const size_t headSize = op.getHeadSize();
    out.numbers = at(op.getInput()).numbers;
    for (size_t head = 0; head < out.numbers.size(); head += headSize) {
      const auto rotation = at(op.getRotation()).row(head / width);
      for (size_t i = 0; i < angles; ++i) {
        const double a = out.numbers[head + i];
        const double b = out.numbers[head + angles + i];
        out.numbers[head + i] = a * rotation[i] - b * rotation[angles + i];
        out.numbers[head + angles + i] = b * rotation[i] + a * rotation[angles + i];
      }
    }
  }

  void compute(SliceOp op, Data &out) const {
    for (size_t r = 0; r < out.rows.size(); ++r)
      out.append(at(op.getInput()).row(r).subspan(op.getOffset(), widthOf(op)));
  }

  void compute(PickOp op, Data &out) const {
    for (const int32_t index : out.rows)
      out.append(at(op.getInput()).row(index));
  }

  void compute(EncodeOp op, Data &out) const { out.numbers = at(op.getInput()).numbers; }

  void compute(CacheOp op, Data &out) const {
    for (size_t r = 0; r < out.rows.size(); ++r) {
      out.append(at(op.getKeys()).row(r));
      out.append(at(op.getValues()).row(r));
    }
  }

  void compute(MatmulOp op, Data &out) const {
    const std::span<const float> weight = at(op.getWeight()).numbers;
    for (size_t r = 0; r < out.rows.size(); ++r) {
      const auto input = at(op.getInput()).row(r);
      for (size_t start = 0; start < weight.size(); start += input.size())
        out.numbers.push_back(dot(input, weight.subspan(start, input.size())));
    }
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
    for (size_t r = 0; r < out.rows.size(); ++r) {
      const auto entries = visible(op, rows_[out.rows[r]]);
      for (size_t head = 0; head < heads; ++head) {
        const auto query = at(op.getQueries()).row(r).subspan(head * size, size);
        const size_t key = head / (heads / kvHeads) * size;
        const size_t value = kvHeads * size + key;

        std::vector<double> scores;
        double top = -HUGE_VAL;
        for (const auto entry : entries) {
          const double score = dot(query, entry.subspan(key, size));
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
