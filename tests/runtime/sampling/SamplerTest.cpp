#include "runtime/sampling/Sampler.h"
#include "runtime/sampling/Blocks.h"
#include "tests/support/Allocations.h"

#include <catch2/catch.hpp>

#include <cmath>
#include <numeric>
#include <random>

using namespace rlx;
using Catch::Contains;
using Logits = std::vector<float>;

namespace {

/// Multiples of `spread` / `levels`, so that few levels give many ties.
Logits randomLogits(size_t size, float spread, unsigned levels = 1 << 20) {
  std::mt19937 random(1);
  Logits logits(size);
  for (float &logit : logits)
    logit = (static_cast<float>(random() % levels) / static_cast<float>(levels) - 0.5F) * spread;
  return logits;
}

/// A few likely tokens, and a tail over many blocks that weighs about as much as one of them.
Logits peakedLogits() {
  Logits logits = randomLogits(3000, 4);
  for (int peak = 0; peak < 5; ++peak)
    logits[peak * 311] = 10 - 0.6F * static_cast<float>(peak);
  return logits;
}

std::vector<Token> generate(const SamplingOptions &options, const Logits &logits, int count,
                            const std::vector<Token> &prompt = {}) {
  Sampler sampler(options, static_cast<int>(logits.size()), prompt);
  std::vector<Token> tokens(count);
  Logits scratch;
  for (Token &token : tokens)
    token = sampler.sample(scratch = logits);
  return tokens;
}

/// Each token's probability by the plain method: sort, and cut stage by stage.
std::vector<double> probabilities(const SamplingOptions &options, const Logits &logits) {
  std::vector<size_t> order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t id) { return std::pair(-logits[id], id); });
  const auto weight = [&](size_t id) {
    return std::exp((double{logits[id]} - logits[order[0]]) / options.temperature);
  };
  double total = 0;
  for (const size_t id : order)
    if (options.topK == 0 || logits[id] >= logits[order[options.topK - 1]])
      total += weight(id);

  std::vector<double> result(logits.size());
  double kept = 0;
  for (const size_t id : order) {
    if (kept > 0 && (kept >= options.topP * total || weight(id) < options.minP))
      break;
    kept += result[id] = weight(id);
  }
  for (double &probability : result)
    probability /= kept;
  return result;
}

} // namespace

TEST_CASE("Tokens are drawn with the probabilities that sorting gives") {
  SamplingOptions options = GENERATE(
      SamplingOptions{}, SamplingOptions{.temperature = 0.3F}, SamplingOptions{.topK = 2},
      SamplingOptions{.topK = 40}, SamplingOptions{.temperature = 9, .topK = 300},
      SamplingOptions{.topP = 0.9F}, SamplingOptions{.topP = 0.21F}, SamplingOptions{.topP = 0},
      SamplingOptions{.minP = 0.3F}, SamplingOptions{.minP = 1},
      SamplingOptions{.topP = 0.81F, .minP = 0.05F}, SamplingOptions{.topP = 0.81F, .minP = 0.5F},
      SamplingOptions{.temperature = 0.7F, .topK = 64, .topP = 0.95F, .minP = 0.1F});
  options.seed = 5;
  const Logits logits = GENERATE(randomLogits(700, 40), randomLogits(700, 2),
                                 randomLogits(700, 4, 5), Logits(333, 1), peakedLogits());
  constexpr int kDraws = 10'000;
  std::vector<int> counts(logits.size());
  for (const Token token : generate(options, logits, kDraws))
    ++counts[token];

  // A chi-squared test, with the rare tokens taken as one.
  const std::vector<double> expected = probabilities(options, logits);
  double chiSquared = 0;
  int classes = 1;
  double rareExpected = 0;
  int rare = 0;
  int forbidden = 0;
  for (size_t id = 0; id < logits.size(); ++id) {
    const double mean = expected[id] * kDraws;
    forbidden += mean == 0 ? counts[id] : 0;
    if (mean < 10) {
      rareExpected += mean;
      rare += counts[id];
    } else {
      chiSquared += std::pow(counts[id] - mean, 2) / mean;
      ++classes;
    }
  }
  chiSquared += std::pow(rare - rareExpected, 2) / std::max(rareExpected, 1.0);
  CAPTURE(options.temperature, options.topK, options.topP, options.minP, logits[0]);
  CHECK(forbidden == 0);
  CHECK(chiSquared < classes + 5 * std::sqrt(2 * classes));
}

TEST_CASE("Weights are close to the exponential") {
  Logits logits = randomLogits(kBlockSize, 30);
  logits[0] = 15;
  logits[1] = -kInfinity;
  Logits weights = logits;
  weighBlock(Block(weights), 15, 1, 0x1p-40F);
  CHECK(weights[0] == 1);
  CHECK(weights[1] == 0);
  for (size_t at = 2; at < kBlockSize; ++at)
    REQUIRE(std::abs(weights[at] / std::exp2(double{logits[at] - 15}) - 1) < 4e-6);
}

TEST_CASE("Greedy takes the first best token below the limit") {
  const int size = GENERATE(1, 255, 256, 257, 1000);
  for (const int best : {0, size / 2, size - 1}) {
    Logits logits = randomLogits(size, 2);
    logits[best] = logits[size - 1] = 5;
    logits.insert(logits.end(), {9, NAN});
    CHECK(Sampler({.temperature = 0}, size).sample(logits) == best);
  }
}

TEST_CASE("Extreme temperatures still choose among finite logits") {
  const Logits logits = {1, -kInfinity, 3, 2};
  CHECK(generate({.temperature = 1e-44F}, logits, 50) == std::vector<Token>(50, 2));
  CHECK(std::ranges::count(generate({.temperature = 3e38F, .seed = 1}, logits, 200), 1) == 0);
}

TEST_CASE("Bias comes first, then the penalties") {
  using Tokens = std::vector<Token>;
  CHECK(generate({.logitBias = {{0, -kInfinity}}, .temperature = 0}, {9, 1}, 1) == Tokens{1});
  // (2 + 2) / 2 is less than 2.5, and 2 / 2 + 2 would not be.
  const SamplingOptions both{.logitBias = {{0, 2}}, .repetitionPenalty = 2, .temperature = 0};
  CHECK(generate(both, {2, 2.5F}, 3, {0, 0, 7}) == Tokens{1, 0, 0});
  CHECK(generate({.repetitionPenalty = 2, .temperature = 0}, {-2, -3}, 3) == Tokens{0, 1, 0});
  // These two leave the prompt out.
  CHECK(generate({.presencePenalty = 2, .temperature = 0}, {3, 2}, 4, {0}) == Tokens{0, 1, 0, 0});
  CHECK(generate({.frequencyPenalty = 1, .temperature = 0}, {3, 1.5F}, 4, {0}) ==
        Tokens{0, 0, 1, 0});
}

TEST_CASE("Only the candidates that a sampler asks for decide its choice") {
  const SamplingOptions options{.topK = GENERATE(5, 700), .topP = 0.9F, .seed = 3};
  const Logits logits = randomLogits(5000, 6);
  Logits sorted = logits;
  std::ranges::sort(sorted, std::greater());
  const float least = sorted[Sampler(options, 5000).shortlist().best - 1];
  Logits screened = logits;
  std::ranges::replace_if(screened, [&](float logit) { return logit < least; }, -kInfinity);
  CHECK(generate(options, screened, 200) == generate(options, logits, 200));
  CHECK(Sampler({.temperature = 0, .topK = 9}, 50).shortlist().best == 1);
  CHECK(Sampler({.topP = 0.5F}, 50).shortlist().best == 0);
}

TEST_CASE("A sampler lists the tokens that it adjusts") {
  Sampler sampler({.logitBias = {{3, 1}}, .repetitionPenalty = 1.1F, .temperature = 0}, 5,
                  std::vector<Token>{1, 3, 1});
  Logits logits = {0, 0, 0, 0, 9};
  sampler.sample(logits);
  CHECK(std::ranges::equal(sampler.shortlist().adjusted, std::array{3, 1, 4}));
}

TEST_CASE("A seed gives the same tokens everywhere") {
  const Logits logits = randomLogits(3000, 8);
  // Recorded from this sampler: a change of platform, or of the method, must not go unnoticed.
  CHECK(generate({.topP = 0.8F, .seed = 42}, logits, 6) ==
        std::vector<Token>{1959, 449, 263, 452, 2957, 387});
  CHECK(generate({.seed = 1}, logits, 20) != generate({.seed = 2}, logits, 20));
  CHECK(generate({}, logits, 20) != generate({}, logits, 20));
}

TEST_CASE("Sampling allocates nothing") {
  Sampler sampler({.frequencyPenalty = 1, .topK = GENERATE(0, 8), .topP = 0.9F}, 3000);
  for (const unsigned levels : {1000, 1, 10}) {
    Logits logits = randomLogits(3000, 8, levels);
    const size_t before = test::allocationCount();
    sampler.sample(logits);
    const size_t after = test::allocationCount();
    CHECK(after == before);
  }
}

TEST_CASE("Bad logits are an error") {
  const SamplingOptions options =
      GENERATE(SamplingOptions{}, SamplingOptions{.temperature = 0}, SamplingOptions{.topK = 3});
  for (const int at : {0, 17, 300, 599}) {
    for (const float bad : {NAN, -NAN, kInfinity}) {
      Logits logits = randomLogits(600, 4);
      logits[at] = bad;
      CHECK_THROWS_WITH(generate(options, logits, 1), Contains("token " + std::to_string(at)));
    }
  }
  CHECK_THROWS_WITH(generate(options, Logits(9, -kInfinity), 1), Contains("no token"));
  Logits few(4);
  CHECK_THROWS_WITH(Sampler(options, 5).sample(few), Contains("needs 5 logits"));
}

TEST_CASE("Bad options are named") {
  const auto make = [](const SamplingOptions &options) { Sampler(options, 10); };
  CHECK_THROWS_WITH(make({.temperature = -1}), Contains("temperature"));
  CHECK_THROWS_WITH(make({.temperature = NAN}), Contains("temperature"));
  CHECK_THROWS_WITH(make({.topK = -1}), Contains("top-k"));
  CHECK_THROWS_WITH(make({.topP = 1.5F}), Contains("top-p must be from 0 to 1, not 1.5"));
  CHECK_THROWS_WITH(make({.minP = NAN}), Contains("min-p"));
  CHECK_THROWS_WITH(make({.repetitionPenalty = 0}), Contains("repetition"));
  CHECK_THROWS_WITH(make({.presencePenalty = kInfinity}), Contains("presence"));
  CHECK_THROWS_WITH(make({.frequencyPenalty = NAN}), Contains("frequency"));
  CHECK_THROWS_WITH(make({.logitBias = {{10, 1}}}), Contains("token 10"));
  CHECK_THROWS_WITH(make({.logitBias = {{-1, 1}}}), Contains("-1"));
  CHECK_THROWS_WITH(make({.logitBias = {{1, NAN}}}), Contains("logit bias"));
}

TEST_CASE("a prediction's confidence is its probability among the tokens that are kept") {
  const Logits logits = GENERATE(peakedLogits(), randomLogits(3000, 30), randomLogits(3000, 6, 5),
                                 randomLogits(40'000, 1));
  SamplingOptions options{.temperature = GENERATE(0.0F, 0.7F), .seed = 1};
  options.topK = GENERATE(0, 50);
  std::tie(options.topP, options.minP) =
      GENERATE(table<float, float>({{1, 0}, {0.9F, 0}, {0.3F, 0}, {0, 0}, {0.95F, 0.05F}}));
  const Token mask = std::ranges::max_element(logits) - logits.begin();
  Logits scratch = logits;
  const Prediction prediction = Sampler(options, logits.size()).predict(scratch, mask);
  REQUIRE(prediction.token != mask);

  const auto weightOf = [&](double logit) {
    return std::exp(logit / (options.temperature == 0 ? 1 : options.temperature));
  };
  std::vector<double> weights(logits.size());
  std::ranges::transform(logits, weights.begin(), weightOf);
  weights.erase(weights.begin() + mask);
  std::sort(weights.rbegin(), weights.rend());
  if (const double last = weights[49]; options.topK > 0)
    std::erase_if(weights, [&](double weight) { return weight < last; });
  const double whole = std::accumulate(weights.begin(), weights.end(), 0.0);
  double kept = 0;
  for (const double weight : weights)
    if (kept == 0 || (kept < options.topP * whole && weight >= options.minP * weights[0]))
      kept += weight;
  if (options.topK == 0 && options.topP == 1)
    kept += weightOf(logits[mask]);
  if (options.temperature == 0)
    CHECK(weightOf(logits[prediction.token]) == weights[0]);
  CHECK(prediction.confidence == Approx(weightOf(logits[prediction.token]) / kept).epsilon(2e-4));
}
