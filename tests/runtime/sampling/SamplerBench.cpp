// Prints the mean microseconds of one sampling step over 262,144 logits, and of a prediction with
// its confidence.

#include "runtime/sampling/Sampler.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <numeric>
#include <random>

namespace {

constexpr int kTokens = 262'144;

/// Normal noise, with `peaks` tokens from 12 to 22 above its mean.
std::vector<float> makeLogits(float deviation, int peaks) {
  std::mt19937 random(1);
  std::normal_distribution<float> noise(0, deviation);
  std::vector<float> logits(kTokens);
  std::ranges::generate(logits, [&] { return noise(random); });
  for (int peak = 0; peak < peaks; ++peak)
    logits[random() % kTokens] = std::uniform_real_distribution<float>(12, 22)(random);
  return logits;
}

double meanMicroseconds(const rlx::SamplingOptions &options, const std::vector<float> &logits,
                        bool predict) {
  constexpr int kSteps = 1000;
  std::vector<rlx::Token> prompt(1000);
  std::iota(prompt.begin(), prompt.end(), 0);
  rlx::Sampler sampler(options, kTokens, prompt);
  std::vector<float> scratch(kTokens);
  std::chrono::duration<double, std::micro> total{};
  for (int step = 0; step < kSteps; ++step) {
    // A new order each step, so that branches cannot be learnt.
    std::ranges::rotate_copy(logits, logits.begin() + step * 251, scratch.begin());
    const auto start = std::chrono::steady_clock::now();
    if (predict)
      sampler.predict(scratch, 0);
    else
      sampler.sample(scratch);
    total += std::chrono::steady_clock::now() - start;
  }
  return total.count() / kSteps;
}

} // namespace

int main() {
  const std::pair<const char *, rlx::SamplingOptions> cases[] = {
      {"greedy", {.temperature = 0}},
      {"top-k 64, top-p 0.95", {.topK = 64, .topP = 0.95F}},
      {"the same, repetition 1.1", {.repetitionPenalty = 1.1F, .topK = 64, .topP = 0.95F}},
      {"top-k 1000", {.topK = 1000}},
      {"temperature 0.8", {.temperature = 0.8F}},
      {"min-p 0.05", {.minP = 0.05F}},
      {"top-p 0.9", {.topP = 0.9F}},
      {"top-p 0.5", {.topP = 0.5F}}};
  const std::vector<float> peaked = makeLogits(2.5F, 20);
  const std::vector<float> flat = makeLogits(0.5F, 0);
  fmt::print("{:26}{:>8}{:>8}{:>20}{:>8}\n", "microseconds", "peaked", "flat", "predict: peaked",
             "flat");
  for (const auto &[name, options] : cases)
    fmt::print("{:26}{:8.1f}{:8.1f}{:20.1f}{:8.1f}\n", name,
               meanMicroseconds(options, peaked, false), meanMicroseconds(options, flat, false),
               meanMicroseconds(options, peaked, true), meanMicroseconds(options, flat, true));
}
