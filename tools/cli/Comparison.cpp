#include "tools/cli/Comparison.h"

#include "runtime/sampling/Blocks.h"
#include "runtime/support/Fail.h"

#include <cmath>
#include <numbers>
#include <numeric>

namespace rlxc::cli {
namespace {

using rlx::kBlockSize;
using rlx::kInfinity;

/// Enough rows to keep the matmuls busy, and few enough that their logits are small.
constexpr size_t kChunkRows = 96;

/// The sum of `term(index)`, in lanes so that it becomes vector code.
template <class Term> double sumOf(size_t count, Term term) {
  constexpr size_t kLanes = 16;
  std::array<float, kLanes> lanes{};
  size_t at = 0;
  for (; at + kLanes <= count; at += kLanes)
#pragma GCC unroll 16
    for (size_t lane = 0; lane < kLanes; ++lane)
      lanes[lane] += term(at + lane);
  for (; at < count; ++at)
    lanes[0] += term(at);
  return std::accumulate(lanes.begin(), lanes.end(), 0.0);
}

double relativeError(std::span<const float> values, std::span<const float> reference) {
  const double error = sumOf(values.size(), [&](size_t i) {
    return (values[i] - reference[i]) * (values[i] - reference[i]);
  });
  const double size = sumOf(values.size(), [&](size_t i) { return reference[i] * reference[i]; });
  return error == 0 ? 0 : std::sqrt(error / size);
}

std::span<float> rowOf(std::vector<float> &values, size_t row, size_t rows) {
  const size_t width = values.size() / rows;
  return std::span(values).subspan(row * width, width);
}

/// One row of logits on its way through the softmax, which overwrites it.
struct Softmax {
  Softmax(std::span<float> logits, rlx::Token next) : blocks(logits), nextLogit(logits[next]) {
    size_t bestBlock = 0;
    for (size_t index = 0; index < blocks.size(); ++index)
      if (const float maximum = rlx::blockMaximum(blocks[index]); maximum > best) {
        best = maximum;
        bestBlock = index;
      }
    top = bestBlock * kBlockSize + rlx::findAtLeast(blocks[bestBlock], 0, best);
  }

  void weigh(size_t block) {
    total += rlx::weighBlock(blocks[block], best, std::numbers::log2e_v<float>, 0x1p-60F);
  }
  /// Minus the logarithm of the next token's probability, once all blocks are weighed.
  double surprise() const {
    return std::isfinite(best) ? std::log(total) - (nextLogit - best) : kInfinity;
  }

  rlx::Blocks blocks;
  float nextLogit;
  float best = -kInfinity;
  size_t top = 0;
  double total = 0;
};

/// The sum of p · log(p / q).
float klDivergence(Softmax &p, Softmax &q) {
  double weighted = 0;
  for (size_t index = 0; index < p.blocks.size(); ++index) {
    const rlx::Block first = p.blocks[index];
    const rlx::Block second = q.blocks[index];
    std::array<float, kBlockSize> gaps;
    for (size_t i = 0; i < kBlockSize; ++i) {
      const float gap = (first[i] - p.best) - (second[i] - q.best);
      gaps[i] = first[i] > -kInfinity ? gap : 0;
    }
    p.weigh(index);
    q.weigh(index);
    weighted += sumOf(kBlockSize, [&](size_t i) { return first[i] * gaps[i]; });
  }
  const double divergence = weighted / p.total - std::log(p.total / q.total);
  return std::isfinite(divergence) ? std::max(divergence, 0.0) : kInfinity;
}

/// The relative error that rounding alone could add in one layer, with room to spare.
double allowanceFor(const std::string &precision, double bitsPerWeight) {
  if (precision == "f32")
    return 0.001;
  if (bitsPerWeight > 12)
    return 0.03;
  return bitsPerWeight > 7.5 ? 0.1 : 0.4;
}

} // namespace

void Comparison::Side::feed(rlx::Sequence &sequence, std::span<const rlx::Token> tokens) {
  logits.resize(tokens.size() * plan.info().vocabularySize);
  for (Layer &layer : layers)
    layer.weightBytes = layer.operations = 0;
  feeder.append(sequence, tokens, logits, this);
}

void Comparison::Side::observe(const rlx::DispatchReport &report) {
  if (report.layer < 0)
    return;
  layers.resize(std::max<size_t>(layers.size(), report.layer + 1));
  Layer &layer = layers[report.layer];
  layer.weightBytes += report.weightBytes;
  layer.operations += report.operations;
  for (const rlx::DispatchReport::Result &result : report.results) {
    layer.output.assign(result.values.begin(), result.values.end());
    layer.residual = result.residual;
  }
}

/// Valid after a step of one row.
std::string Comparison::Side::shape() const {
  uint64_t operations = 0;
  for (const Layer &layer : layers)
    operations += layer.operations;
  return fmt::format("a vocabulary of {} and {} layers of width {}, with {} multiply-adds a token",
                     plan.info().vocabularySize, layers.size(),
                     layers.empty() ? 0 : layers.front().output.size(), operations / 2);
}

Comparison::Comparison(const rlx::Plan &plan, const rlx::Plan &reference, size_t blockLength)
    : tested_(plan, blockLength), reference_(reference, blockLength) {
  for (Side *side : {&tested_, &reference_}) {
    rlx::Sequence sequence(side->plan);
    side->feed(sequence, std::array{0});
  }
  auto width = [](const Layer &layer) { return layer.output.size(); };
  if (tested_.shape() != reference_.shape() ||
      !std::ranges::equal(tested_.layers, reference_.layers, {}, width, width))
    rlx::fail("the plan has {}, but the model has {}", tested_.shape(), reference_.shape());

  for (const Layer &layer : tested_.layers)
    allowances_.push_back(
        allowanceFor(plan.info().precision, 8.0 * layer.weightBytes / (layer.operations / 2.0)));
  // The head may have fewer bits than the layers.
  const rlx::PlanInfo &info = plan.info();
  const double bits =
      8.0 * (info.expertBytes > 0 ? info.weightBytes : info.bytesPerStep) / info.parameters;
  allowances_.push_back(allowanceFor(info.precision, bits));
  errors_.resize(allowances_.size());
}

void Comparison::addWindow(std::span<const rlx::Token> tokens, size_t first) {
  rlx::Sequence tested(tested_.plan);
  rlx::Sequence reference(reference_.plan);
  tested.append(tokens.first(first));
  reference.append(tokens.first(first));
  for (size_t at = first; at + 1 < tokens.size(); at += kChunkRows) {
    const size_t rows = std::min(kChunkRows, tokens.size() - 1 - at);
    tested_.feed(tested, tokens.subspan(at, rows));
    reference_.feed(reference, tokens.subspan(at, rows));
    for (size_t row = 0; row < rows; ++row)
      scoreRow(row, rows, tokens[at + row + 1]);
  }
}

void Comparison::addMaskedWindow(std::span<const rlx::Token> tokens, size_t first,
                                 rlx::Token mask) {
  rlx::Sequence tested(tested_.plan);
  rlx::Sequence reference(reference_.plan);
  const size_t length = tested_.feeder.blockLength();
  for (size_t at = first - first % length; at < tokens.size(); at += length) {
    std::vector<rlx::Token> block(&tokens[at],
                                  tokens.data() + std::min(at + length, tokens.size()));
    const size_t firstMasked = (std::max(at, first) | 1) - at;
    for (size_t row = firstMasked; row < block.size(); row += 2)
      block[row] = mask;
    for (const auto &[side, sequence] : {std::pair{&tested_, &tested}, {&reference_, &reference}}) {
      side->feeder.append(*sequence, tokens.first(at).subspan(sequence->size()));
      rlx::Sequence masked = *sequence;
      side->feed(masked, block);
    }
    for (size_t row = firstMasked; row < block.size(); row += 2)
      scoreRow(row, block.size(), tokens[at + row]);
  }
}

void Comparison::scoreRow(size_t row, size_t rows, rlx::Token next) {
  for (size_t layer = 0; layer < tested_.layers.size(); ++layer)
    errors_[layer] += relativeError(rowOf(tested_.layers[layer].output, row, rows),
                                    rowOf(reference_.layers[layer].output, row, rows));
  const std::span<float> logits = rowOf(tested_.logits, row, rows);
  const std::span<float> referenceLogits = rowOf(reference_.logits, row, rows);
  errors_.back() += relativeError(logits, referenceLogits);

  Softmax tested(logits, next);
  Softmax reference(referenceLogits, next);
  if (!std::isfinite(reference.best))
    rlx::fail("the model's own logits in f32 are not finite, so its weights may be damaged");
  divergences_.push_back(klDivergence(reference, tested));
  agreements_ += std::isfinite(tested.best) && tested.top == reference.top;
  surprise_ += tested.surprise();
  referenceSurprise_ += reference.surprise();
}

Comparison::Summary Comparison::summary() const {
  std::vector<float> sorted = divergences_;
  std::ranges::sort(sorted);
  const double rows = sorted.size();
  Summary summary{.rows = sorted.size(),
                  .meanKl = std::accumulate(sorted.begin(), sorted.end(), 0.0) / rows,
                  .percentile99Kl = sorted[sorted.size() * 99 / 100],
                  .greatestKl = sorted.back(),
                  .topAgreement = agreements_ / rows,
                  .perplexity = std::exp(surprise_ / rows),
                  .referencePerplexity = std::exp(referenceSurprise_ / rows)};
  double worst = 0;
  for (size_t index = 0; index < errors_.size(); ++index) {
    const double error = errors_[index] / rows;
    const bool residual = index < tested_.layers.size() && tested_.layers[index].residual;
    // A stage passes on the error that it is given, and may magnify it.
    const double explained = (residual ? 2 : 4) * worst + allowances_[index];
    summary.stages.push_back({error, residual, !(error <= explained)});
    worst = std::max(worst, error);
  }
  return summary;
}

} // namespace rlxc::cli
