#include "compiler/interpreter/Operations.h"

#include "llvm/ADT/TypeSwitch.h"

#include <cmath>
#include <numbers>
#include <numeric>

namespace rlxc::interpreter {
namespace {

using namespace hir;

double activate(Activation kind, double x) {
  switch (kind) {
  case Activation::Tanh:
    return std::tanh(x);
  case Activation::Silu:
    return x / (1 + std::exp(-x));
  case Activation::GeluTanh:
    return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
  case Activation::Gelu:
    return x / 2 * std::erfc(-x / std::numbers::sqrt2);
  case Activation::Relu:
    return std::max(x, 0.0);
  case Activation::Sigmoid:
    return 1 / (1 + std::exp(-x));
  case Activation::Softplus:
    return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x)));
  }
  llvm_unreachable("unknown activation");
}

void compute(ScalarOp op, Lookup /*at*/, Data &out) {
  out.numbers = {op.getValue().convertToFloat()};
}

void compute(StackOp op, Lookup at, Data &out) {
  for (const mlir::Value part : op.getParts())
    out.append(at(part).numbers);
}

/// Every kind of `rhs` broadcasts by repeating.
template <class Op, class Function> void combine(Op op, Lookup at, Data &out, Function function) {
  const std::vector<float> &rhs = at(op.getRhs()).numbers;
  out.numbers = at(op.getLhs()).numbers;
  for (size_t i = 0; i < out.numbers.size(); ++i)
    out.numbers[i] = function(out.numbers[i], rhs[i % rhs.size()]);
}

void compute(AddOp op, Lookup at, Data &out) { combine(op, at, out, std::plus<float>()); }

void compute(MulOp op, Lookup at, Data &out) { combine(op, at, out, std::multiplies<float>()); }

void compute(ActivationOp op, Lookup at, Data &out) {
  const Activation kind = op.getKind();
  for (const float x : at(op.getInput()).numbers)
    out.numbers.push_back(activate(kind, x));
}

void compute(SoftcapOp op, Lookup at, Data &out) {
  const float cap = op.getCap().convertToFloat();
  for (const float x : at(op.getInput()).numbers)
    out.numbers.push_back(softcap(x, cap));
}

void compute(RopeOp op, Lookup at, Data &out) {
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

void compute(SliceOp op, Lookup at, Data &out) {
  for (size_t r = 0; r < out.rows.size(); ++r)
    out.append(at(op.getInput()).row(r).subspan(op.getOffset(), widthOf(op)));
}

void compute(EncodeOp op, Lookup at, Data &out) { out.numbers = at(op.getInput()).numbers; }

void compute(CacheOp op, Lookup at, Data &out) {
  for (size_t r = 0; r < out.rows.size(); ++r) {
    out.append(at(op.getKeys()).row(r));
    out.append(at(op.getValues()).row(r));
  }
}

/// Appends the products of one row with each row of a matrix.
void multiply(std::span<const float> input, std::span<const float> matrix, Data &out) {
  for (size_t start = 0; start < matrix.size(); start += input.size())
    out.numbers.push_back(dot(input, matrix.subspan(start, input.size())));
}

void compute(MatmulOp op, Lookup at, Data &out) {
  for (size_t r = 0; r < out.rows.size(); ++r)
    multiply(at(op.getInput()).row(r), at(op.getWeight()).numbers, out);
}

void compute(MinOp op, Lookup at, Data &out) { combine(op, at, out, std::ranges::min); }

void compute(MaxOp op, Lookup at, Data &out) { combine(op, at, out, std::ranges::max); }

void compute(LiteralOp op, Lookup /*at*/, Data &out) { out.append(op.getNumbers()); }

void compute(PermuteOp op, Lookup at, Data &out) {
  const std::vector<float> &input = at(op.getInput()).numbers;
  const llvm::ArrayRef<int64_t> view = op.getView();
  // Where each of the result's numbers comes from, built up a dimension at a time.
  std::vector<int64_t> sources = {0};
  for (const int64_t dimension : op.getOrder()) {
    const int64_t stride = mlir::ShapedType::getNumElements(view.drop_front(dimension + 1));
    std::vector<int64_t> finer;
    finer.reserve(sources.size() * view[dimension]);
    for (const int64_t source : sources)
      for (int64_t index = 0; index < view[dimension]; ++index)
        finer.push_back(source + index * stride);
    sources = std::move(finer);
  }
  out.numbers.reserve(sources.size());
  for (const int64_t source : sources)
    out.numbers.push_back(input[source]);
}

void compute(ProductOp op, Lookup at, Data &out) {
  const std::span<const float> lhs = at(op.getLhs()).numbers;
  const size_t depth = widthOf(op.getLhs());
  for (size_t start = 0; start < lhs.size(); start += depth)
    multiply(lhs.subspan(start, depth), at(op.getRhs()).numbers, out);
}

template <class Op> void normalize(Op op, Lookup at, Data &out, bool centre) {
  const std::span<const float> input = at(op.getInput()).numbers;
  const std::vector<float> &gain = at(op.getGain()).numbers;
  for (size_t start = 0; start < input.size(); start += gain.size()) {
    const auto piece = input.subspan(start, gain.size());
    const double mean =
        centre ? std::accumulate(piece.begin(), piece.end(), 0.0) / piece.size() : 0;
    double squares = 0;
    for (const float x : piece)
      squares += (x - mean) * (x - mean);
    const double rms = std::sqrt(squares / piece.size() + op.getEpsilon().convertToFloat());
    for (size_t i = 0; i < piece.size(); ++i)
      out.numbers.push_back((piece[i] - mean) / rms * gain[i]);
  }
}

void compute(RmsNormOp op, Lookup at, Data &out) { normalize(op, at, out, /*centre=*/false); }

void compute(LayerNormOp op, Lookup at, Data &out) { normalize(op, at, out, /*centre=*/true); }

void compute(BroadcastOp op, Lookup at, Data &out) {
  for (size_t r = 0; r < out.rows.size(); ++r)
    out.append(at(op.getVector()).numbers);
}

/// The numbers under the window at one place of the result.
std::vector<float> windowAt(ConvolveOp op, std::span<const float> input, int64_t y, int64_t x) {
  const int64_t width = op.getShape()[1];
  const int64_t channels = op.getShape()[2];
  const int64_t top = y * op.getStrides()[0];
  const int64_t left = x * op.getStrides()[1] - static_cast<int64_t>(op.getPadding());
  std::vector<float> numbers;
  for (const int64_t line : llvm::seq(top, top + op.getWindow()[0]))
    for (const int64_t place : llvm::seq(left, left + op.getWindow()[1]))
      for (int64_t channel = 0; channel < channels; ++channel)
        numbers.push_back(
            place >= 0 && place < width ? input[(line * width + place) * channels + channel] : 0);
  return numbers;
}

void compute(ConvolveOp op, Lookup at, Data &out) {
  const std::vector<float> &filter = at(op.getFilter()).numbers;
  const size_t outputs = widthOf(op.getFilter());
  std::vector<float> transposed;
  for (size_t output = 0; output < outputs; ++output)
    for (size_t index = output; index < filter.size(); index += outputs)
      transposed.push_back(filter[index]);
  for (size_t r = 0; r < out.rows.size(); ++r)
    for (const int64_t y : llvm::seq(op.outputSize(0)))
      for (const int64_t x : llvm::seq(op.outputSize(1)))
        multiply(windowAt(op, at(op.getInput()).row(r), y, x), transposed, out);
}

/// Indices from the greatest key to the least, and among equals in their own order.
std::vector<size_t> rank(std::span<const float> keys) {
  std::vector<size_t> order(keys.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t index) { return std::pair(-keys[index], index); });
  return order;
}

std::vector<size_t> chooseExperts(RouteOp op, std::vector<float> keys) {
  const size_t size = keys.size() / op.getGroups();
  const auto group = [&](size_t index) { return std::span(keys).subspan(index * size, size); };
  std::vector<float> strengths;
  for (size_t index = 0; op.getKept() < op.getGroups() && index < op.getGroups(); ++index) {
    const std::vector<size_t> best = rank(group(index));
    strengths.push_back(group(index)[best[0]] + group(index)[best[1]]);
  }
  const std::vector<size_t> groups = rank(strengths);
  for (size_t place = op.getKept(); place < groups.size(); ++place)
    std::ranges::fill(group(groups[place]), -INFINITY);
  std::vector<size_t> chosen = rank(keys);
  chosen.resize(widthOf(op) / 2);
  return chosen;
}

void compute(RouteOp op, Lookup at, Data &out) {
  for (size_t r = 0; r < out.rows.size(); ++r) {
    const auto scores = at(op.getScores()).row(r);
    std::vector<float> keys = at(op.getBias()).numbers;
    std::ranges::transform(keys, scores, keys.begin(), std::plus());
    const std::vector<size_t> chosen = chooseExperts(op, keys);
    const auto share = [&](size_t expert) -> double {
      const double score = scores[expert];
      return op.getShares() == Shares::Softmax ? std::exp(score - scores[chosen[0]]) : score;
    };
    double total = 1e-20;
    for (const size_t expert : chosen) {
      out.numbers.push_back(expert);
      total += share(expert);
    }
    for (const size_t expert : chosen)
      out.numbers.push_back(share(expert) / (op.getShares() == Shares::Plain ? 1 : total) *
                            at(op.getScales()).numbers[expert]);
  }
}

void compute(ExpertMatmulOp op, Lookup at, Data &out) {
  const std::span<const float> weight = at(op.getWeight()).numbers;
  const size_t size = weight.size() / op.getExperts();
  const size_t depth = widthOf(op.getWeight());
  for (size_t r = 0; r < out.rows.size(); ++r)
    for (int64_t choice = 0; choice < op.chosen(); ++choice) {
      const auto expert = std::clamp<int64_t>(at(op.getRoutes()).row(r)[choice], 0,
                                              static_cast<int64_t>(op.getExperts()) - 1);
      multiply(at(op.getInput()).row(r).subspan(op.sharesInput() ? 0 : choice * depth, depth),
               weight.subspan(expert * size, size), out);
    }
}

void compute(CombineOp op, Lookup at, Data &out) {
  const size_t width = widthOf(op);
  for (size_t r = 0; r < out.rows.size(); ++r) {
    const auto shares = at(op.getRoutes()).row(r).last(widthOf(op.getRoutes()) / 2);
    const auto pieces = at(op.getInput()).row(r);
    for (size_t column = 0; column < width; ++column) {
      double sum = 0;
      for (size_t choice = 0; choice < shares.size(); ++choice)
        sum += double{shares[choice]} * pieces[choice * width + column];
      out.numbers.push_back(sum);
    }
  }
}

} // namespace

double dot(std::span<const float> a, std::span<const float> b) {
  double sum = 0;
  for (size_t i = 0; i < a.size(); ++i)
    sum += double{a[i]} * b[i];
  return sum;
}

double softcap(double x, double cap) { return cap * std::tanh(x / cap); }

bool computeFromOperands(mlir::Operation *op, Lookup at, Data &out) {
  return llvm::TypeSwitch<mlir::Operation *, bool>(op)
      .Case<ScalarOp, LiteralOp, PermuteOp, ProductOp, StackOp, AddOp, MulOp, MinOp, MaxOp,
            ActivationOp, SoftcapOp, BroadcastOp, RmsNormOp, LayerNormOp, RopeOp, SliceOp,
            ConvolveOp, RouteOp, CombineOp, EncodeOp, CacheOp, MatmulOp, ExpertMatmulOp>(
          [&](auto known) {
            compute(known, at, out);
            return true;
          })
      .Default([](mlir::Operation *) { return false; });
}

} // namespace rlxc::interpreter
