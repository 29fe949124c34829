#include "tests/support/RandomGraph.h"

#include "models/Blocks.h"

#include <cmath>
#include <random>

namespace rlxc::testing {
namespace {

using hir::Activation;
using hir::Encoding;
using models::Value;

/// Unlike the standard distributions, this draws the same numbers everywhere.
class Dice {
public:
  explicit Dice(uint32_t seed) : engine_(seed) {}

  int64_t below(int64_t bound) { return engine_() % bound; }
  bool oneIn(int64_t count) { return below(count) == 0; }
  template <class T> T pick(std::initializer_list<T> options) {
    return options.begin()[below(options.size())];
  }

private:
  std::mt19937 engine_;
};

/// No expression draws twice, as C++ leaves the order of operands open.
class Generator {
public:
  Generator(mlir::MLIRContext &context, uint32_t seed) : dice_(seed), graph_(context, lookup_) {}

  RandomGraph run() {
    usual_ = anyEncoding();
    mixed_ = dice_.oneIn(4);
    made_.vocabulary = width();
    const Value table = matrix(made_.vocabulary, width());
    made_.isEncoder = dice_.oneIn(4);
    Value x = models::embedding(table) * std::sqrt(table.width());
    if (made_.isEncoder || dice_.oneIn(4))
      x = withGivenRows(x);
    for (int64_t layers = 1 + dice_.below(5); layers > 0; --layers)
      x = layer(x);

    if (made_.isEncoder && dice_.oneIn(2))
      x = linear(gather(graph_.asked(), x), x.width());
    if (!dice_.oneIn(4))
      x = norm(x, x.width());
    if (!dice_.oneIn(8))
      x = dice_.oneIn(2) ? matmul(x, table) : linear(x, width());
    if (dice_.oneIn(2))
      x = models::softcap(x, cap());
    made_.outputs = x.width();
    made_.module = graph_.finish(x);
    return std::move(made_);
  }

private:
  int64_t width() {
    return dice_.pick({1, 2, 3, 7, 8, 9, 13, 15, 16, 17, 31, 32, 33, 48, 63, 64, 65, 97, 130});
  }
  float cap() { return dice_.pick({0.7F, 1.5F, 3.0F, 30.0F}); }
  Encoding anyEncoding() { return dice_.pick({Encoding::F32, Encoding::F16, Encoding::BF16}); }
  Activation anyActivation() {
    return dice_.pick({Activation::Tanh, Activation::Silu, Activation::GeluTanh, Activation::Gelu,
                       Activation::Relu, Activation::Sigmoid});
  }

  /// Uniform within ±2^exponent, using all the bits of its encoding.
  Value weight(llvm::ArrayRef<int64_t> shape, int exponent, std::optional<Encoding> stored = {}) {
    const int64_t offset = dice_.oneIn(8) ? 1 + dice_.below(70) : 0;
    const int64_t size = offset + mlir::ShapedType::getNumElements(shape);
    next_ = {{size}, stored.value_or(mixed_ ? anyEncoding() : usual_)};
    const int bits = next_.stored == Encoding::F32 ? 24 : next_.stored == Encoding::F16 ? 11 : 8;
    const std::string name = "w" + std::to_string(made_.weights.size());
    std::vector<float> &numbers = made_.weights[name];
    numbers.resize(size);
    for (float &number : numbers)
      number = std::ldexp(dice_.below(2 << bits) - (1 << bits), exponent - bits);
    return graph_.tensor(name, {size}, shape, offset);
  }

  /// Keeps the size of the values that it multiplies.
  Value matrix(int64_t rows, int64_t columns) {
    return weight({rows, columns}, std::lround(std::log2(3.0 / columns) / 2));
  }

  Value stacked(int64_t rows, int64_t columns) {
    const int64_t upperRows = 1 + dice_.below(rows - 1);
    const Value upper = matrix(upperRows, columns);
    const Value lower = matrix(rows - upperRows, columns);
    return models::stack({upper, lower});
  }

  /// A matrix that is worked out from others.
  Value derived(int64_t rows, int64_t columns) {
    if (dice_.oneIn(2))
      return models::permute(weight({columns, rows}, std::lround(-std::log2(columns) / 2)),
                             {columns, rows}, {1, 0}, {rows, columns});
    const Value left = matrix(rows, 3) * (1 / std::sqrt(columns));
    const Value right = weight({columns, 3}, 0);
    return graph_.add<hir::ProductOp>(graph_.constantTensor({rows, columns}), left.ir, right.ir);
  }

  Value linear(Value x, int64_t outputs) {
    const int64_t kind = dice_.below(12);
    const Value y = matmul(x, kind == 0 && outputs > 1 ? stacked(outputs, x.width())
                              : kind == 1              ? derived(outputs, x.width())
                                                       : matrix(outputs, x.width()));
    return dice_.oneIn(4) ? y + weight({outputs}, -1) : y;
  }

  Value withGivenRows(Value x) {
    made_.inputWidth = width();
    const Value given = linear(graph_.input(made_.inputWidth), x.width());
    x = dice_.oneIn(2) ? splice(given, x) : x + splice(given, broadcast(weight({x.width()}, 0)));
    const hir::Index place = dice_.pick({hir::Index::X, hir::Index::Y});
    return x + embedding(weight({7, x.width()}, -1), place);
  }

  Value gather(mlir::Value rows, Value x) {
    const int64_t count = dice_.pick({1, 2, 5});
    const int64_t from = -dice_.below(count); // With the row itself, as the others may be absent.
    const auto attribute = graph_.builder().getIntegerAttr(
        graph_.builder().getIntegerType(64, /*isSigned=*/true), from);
    return graph_.add<hir::GatherOp>(graph_.rowTensor(count * x.width()), rows, x.ir, attribute);
  }

  Value convolve(Value x) {
    const int64_t channels = dice_.pick({1, 3});
    const int64_t outputs = dice_.pick({1, 8, 35});
    const int64_t padding = dice_.below(2);
    const Value image = linear(x, channels * 4 * 5);
    const int64_t taps = channels * 2 * 3;
    const Value filter = weight({taps, outputs}, -1);
    const Value result = graph_.add<hir::ConvolveOp>(
        graph_.rowTensor(3 * (2 + padding) * outputs), image.ir, filter.ir,
        models::Shape{4, 5, channels}, models::Shape{2, 3}, models::Shape{1, 2}, padding);
    return linear(result, x.width());
  }

  /// Scores that are exact at every precision, so that rounding cannot change a choice.
  Value experts(Value x) {
    const int64_t groups = dice_.pick({1, 1, 2, 5});
    const int64_t size = dice_.pick({2, 3, 8, 11});
    const int64_t kept = 1 + dice_.below(groups);
    const int64_t chosen = 1 + dice_.below(std::min<int64_t>(kept * size, 4));
    const int64_t count = groups * size;
    const Value scores = embedding(weight({made_.vocabulary, count}, -1, Encoding::BF16)) + 0.75;
    const Value bias = dice_.oneIn(2) ? weight({count}, -2) : graph_.filled(count, 0);
    const Value scales = weight({count}, -2) + 1;
    const hir::Shares shares =
        dice_.pick({hir::Shares::Plain, hir::Shares::Normalized, hir::Shares::Softmax});
    const Value routes = graph_.add<hir::RouteOp>(graph_.rowTensor(2 * chosen), scores.ir, bias.ir,
                                                  scales.ir, shares, groups, kept);
    const int64_t inner = width();
    return mixExperts(x, routes,
                      {count, matrix(count * inner, x.width()), matrix(count * inner, x.width()),
                       matrix(count * x.width(), inner)},
                      anyActivation());
  }

  Value norm(Value x, int64_t piece, bool mayVanish = false) {
    const Value gain = dice_.oneIn(2) ? weight({piece}, -2) + 1 : weight({piece}, 1);
    // A short piece, or a narrow branch, can come close to zero. A small epsilon would then
    // magnify rounding.
    const float epsilon = piece < 7 || mayVanish ? 0.25F : dice_.pick({1e-6F, 1e-5F, 0.01F});
    if (piece >= 7 && dice_.oneIn(4))
      return graph_.addLike<hir::LayerNormOp>(x, x.ir, gain.ir,
                                              llvm::APFloat(std::max(epsilon, 0.01F)));
    return graph_.addLike<hir::RmsNormOp>(x, x.ir, gain.ir, llvm::APFloat(epsilon));
  }

  /// For all of a head or part of it; none for a head of size 1.
  std::vector<float> frequencies(int64_t headSize) {
    const int64_t most = headSize / 2;
    std::vector<float> angles(most > 0 && dice_.oneIn(4) ? 1 + dice_.below(most) : most);
    const double base = dice_.pick({100.0, 10'000.0});
    for (size_t i = 0; i < angles.size(); ++i)
      angles[i] = std::pow(base, -static_cast<double>(i) / angles.size());
    return angles;
  }

  Value attention(Value x) {
    // Now and then a layer reads the cache of the one before, through the same window.
    const bool shares = cache_ && dice_.oneIn(6);
    if (!shares) {
      kvHeads_ = dice_.pick({1, 1, 2, 3});
      headSize_ = dice_.pick({1, 2, 6, 7, 8, 16, 17, 18, 32, 34, 64, 66});
      window_ = dice_.oneIn(2) ? 0 : dice_.pick({1, 2, 5, 8, 16, 17, 33, 64});
    }
    const int64_t heads = kvHeads_ * dice_.pick({1, 2, 3, 4, 5});
    const bool normsHeads = dice_.oneIn(2);
    const auto angles = dice_.oneIn(6) ? std::vector<float>() : frequencies(headSize_);
    const bool grid = angles.size() % 2 == 0 && dice_.oneIn(4);
    const auto position = [&](Value v) {
      v = normsHeads ? norm(v, headSize_) : v;
      return angles.empty() ? v : models::rope(v, angles, headSize_, grid);
    };

    const Value projected = linear(x, heads * headSize_);
    if (!shares) {
      const Value keys = linear(x, kvHeads_ * headSize_);
      const Value values = dice_.oneIn(8) ? keys : linear(x, keys.width());
      const auto type =
          graph_.builder().getType<hir::CacheType>(kvHeads_, headSize_, Encoding::F32);
      cache_ = graph_.add<hir::CacheOp>(type, graph_.rows(), position(keys).ir, values.ir).ir;
    }
    const double scale = dice_.pick({1 / std::sqrt(headSize_), 0.25, 0.125});
    const Value queries = position(projected) * scale;
    const auto window = window_ > 0 ? graph_.builder().getI64IntegerAttr(window_) : nullptr;
    const auto softcap = dice_.oneIn(3) ? graph_.builder().getF32FloatAttr(cap()) : nullptr;
    const bool looksAhead = dice_.oneIn(3);
    const mlir::Value relative = window && !looksAhead && dice_.oneIn(3)
                                     ? weight({window_, queries.width()}, -1).ir
                                     : nullptr;
    const Value mixed = graph_.addLike<hir::AttentionOp>(queries, graph_.rows(), queries.ir, cache_,
                                                         window, softcap, looksAhead, relative);
    return linear(mixed, x.width());
  }

  Value mlp(Value x) {
    const int64_t inner = width();
    const bool merged = dice_.oneIn(4);
    const Value first = linear(x, merged ? 2 * inner : inner);
    const Value gate = merged ? slice(first, 0, inner) : first;
    const Value up = merged ? slice(first, inner, inner) : linear(x, inner);
    return linear(models::activate(anyActivation(), gate) * up, x.width());
  }

  /// One op, or a few, on values of one width.
  Value anyOp(Value a, Value b) {
    const int64_t columns = a.width();
    switch (dice_.below(14)) {
    case 0:
      return (a + b) * 0.7;
    case 1:
      return models::activate(Activation::Tanh, a) * b;
    case 2:
      return a * dice_.pick({1.0, 0.5, -1.0, 1.25});
    case 3:
      return a + dice_.pick({0.5, -0.3});
    case 4:
      return a * weight({columns}, 1);
    case 5:
      return models::activate(anyActivation(), a);
    case 6:
      return graph_.addLike<hir::SoftcapOp>(a, a.ir, llvm::APFloat(cap()));
    case 7:
      return norm(a, columns % 8 == 0 ? columns / 2 : columns);
    case 8:
      return columns < 2 ? a : models::rope(a, frequencies(columns), columns);
    case 9: {
      const int64_t spare = dice_.pick({1, 3, 16});
      const Value wide = linear(a, columns + spare);
      return slice(wide, dice_.below(spare + 1), columns);
    }
    case 10: {
      const Value least = graph_.addLike<hir::MaxOp>(a, a.ir, (weight({}, -1) + -1).ir);
      return graph_.addLike<hir::MinOp>(a, least.ir, b.ir);
    }
    case 11:
      return convolve(a);
    case 12:
      return made_.isEncoder ? linear(gather(graph_.rows(), a), columns) : a * 0.9;
    default:
      return linear(a, columns);
    }
  }

  /// Ops in no pattern that a model has, with values that several of them use.
  Value freeForm(Value x) {
    std::vector<Value> values = {x};
    for (int64_t ops = 2 + dice_.below(6); ops > 0; --ops)
      values.push_back(anyOp(values.back(), values[dice_.below(values.size())]));
    return (values.back() + values[dice_.below(values.size())]) * 0.5;
  }

  Value layer(Value x) {
    const int64_t kind = dice_.below(6);
    if (kind == 0)
      return freeForm(x);
    const Value input = dice_.oneIn(8) ? models::activate(Activation::Tanh, x) : norm(x, x.width());
    const Value branch = kind <= 2 ? attention(input) : kind == 5 ? experts(input) : mlp(input);
    return x + (dice_.oneIn(2) ? norm(branch, x.width(), /*mayVanish=*/true) : branch);
  }

  Dice dice_;
  RandomGraph made_;
  Encoding usual_ = Encoding::F32;
  bool mixed_ = false;
  /// Describes the weight that is being added.
  models::TensorInfo next_;
  const models::TensorLookup lookup_ = [this](std::string_view) { return next_; };
  models::Graph graph_;
  mlir::Value cache_;
  int64_t kvHeads_ = 0;
  int64_t headSize_ = 0;
  int64_t window_ = 0;
};

} // namespace

interpreter::WeightReader RandomGraph::reader() const {
  return [this](std::string_view name) { return weights.at(std::string(name)); };
}

RandomGraph randomGraph(mlir::MLIRContext &context, uint32_t seed) {
  return Generator(context, seed).run();
}

RandomRows randomRows(uint32_t seed, const RandomGraph &graph, int32_t longestSequence) {
  Dice dice(~seed);
  RandomRows made;
  const int64_t sequences = 1 + dice.below(3);
  for (int32_t sequence = 0; sequence < sequences; ++sequence) {
    const int32_t length = 1 + dice.below(longestSequence);
    int32_t spanEnd = 0;
    for (int32_t position = 0; position < length; ++position) {
      if (position == spanEnd)
        spanEnd = graph.isEncoder ? length
                                  : std::min(length, position + dice.pick({1, 1, 1, 1, 2, 3, 9}));
      interpreter::Row &row =
          made.rows.emplace_back(dice.below(graph.vocabulary), sequence, position, spanEnd);
      row.x = dice.below(10) - 1;
      row.y = dice.below(10) - 1;
      row.values.resize(dice.oneIn(3) ? 0 : graph.inputWidth);
      for (float &value : row.values)
        value = (dice.below(257) - 128) / 128.0F;
    }
  }
  const int64_t rarity = dice.pick({1, 2, 8});
  for (int32_t index = 0; index < std::ssize(made.rows); ++index)
    if (dice.oneIn(rarity))
      made.asked.push_back(index);
  if (made.asked.empty())
    made.asked.push_back(made.rows.size() - 1);
  return made;
}

float largestDifference(std::span<const float> a, std::span<const float> b) {
  if (a.size() != b.size())
    return INFINITY;
  float largest = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    const float difference = std::abs(a[i] - b[i]);
    largest = std::isnan(difference) ? INFINITY : std::max(largest, difference);
  }
  return largest;
}

} // namespace rlxc::testing
