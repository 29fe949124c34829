#include "runtime/sampling/Sampler.h"

#include "runtime/sampling/Draw.h"
#include "runtime/sampling/Penalties.h"
#include "runtime/sampling/TopK.h"
#include "runtime/support/Fail.h"

#include <cmath>

namespace rlx {

void SamplingOptions::validate() const {
  const auto expect = [](bool holds, std::string_view name, std::string_view range, auto value) {
    if (!holds)
      fail("{} must be {}, not {}", name, range, value);
  };
  for (const auto &[token, bias] : logitBias) {
    expect(token >= 0, "a token id in the logit bias", "0 or more", token);
    expect(bias < kInfinity, "a logit bias", "a number or minus infinity", bias);
  }
  expect(repetitionPenalty > 0 && std::isfinite(repetitionPenalty), "the repetition penalty",
         "a number above 0 (1 turns it off)", repetitionPenalty);
  expect(std::isfinite(presencePenalty), "the presence penalty", "finite", presencePenalty);
  expect(std::isfinite(frequencyPenalty), "the frequency penalty", "finite", frequencyPenalty);
  expect(temperature >= 0 && std::isfinite(temperature), "the temperature",
         "0 (greedy) or a number above it", temperature);
  expect(topK >= 0, "top-k", "0 (off) or more", topK);
  expect(topP >= 0 && topP <= 1, "top-p", "from 0 to 1", topP);
  expect(minP >= 0 && minP <= 1, "min-p", "from 0 to 1", minP);
}

struct Sampler::State {
  size_t limit;
  int candidates = 0;
  Penalties penalties;
  /// Each is absent if the options leave it out; without a draw, the choice is greedy.
  std::optional<TopK> topK;
  std::optional<Draw> draw;
  std::vector<float> maxima;

  State(const SamplingOptions &options, int tokenLimit, std::span<const Token> prompt)
      : limit(tokenLimit), penalties(options, tokenLimit, prompt) {
    maxima.reserve(Blocks::countFor(limit));
    if (options.temperature == 0) {
      candidates = 1;
      return;
    }
    draw.emplace(options, limit);
    if (options.topK > 0 && options.topK < tokenLimit) {
      candidates = options.topK;
      topK.emplace(options.topK, limit);
    }
  }

  /// Fills `maxima`, and returns the greatest.
  float findMaxima(Blocks &blocks) {
    maxima.resize(blocks.size());
    float best = -kInfinity;
    for (size_t index = 0; index < blocks.size(); ++index) {
      maxima[index] = blockMaximum(blocks[index]);
      best = std::max(best, maxima[index]);
    }
    return best;
  }

  Token choose(std::span<float> logits) {
    Blocks blocks(logits);
    const float best = findMaxima(blocks);
    if (best == kInfinity) {
      const auto bad = std::ranges::find_if(logits, [](float x) { return !(x < kInfinity); });
      fail("the logit of token {} is {}. The weights may be damaged, or a value overflowed.",
           bad - logits.begin(), std::abs(*bad));
    }
    if (best == -kInfinity)
      fail("no token can be chosen: every logit is minus infinity");

    if (!draw) {
      const size_t index = std::ranges::find(maxima, best) - maxima.begin();
      return static_cast<Token>(index * kBlockSize + findAtLeast(blocks[index], 0, best));
    }
    if (!topK)
      return static_cast<Token>(draw->choose(blocks, maxima, best));
    topK->gather(blocks, maxima);
    Blocks gathered(topK->logits());
    findMaxima(gathered);
    return topK->token(draw->choose(gathered, maxima, best));
  }
};

Sampler::Sampler(const SamplingOptions &options, int tokenLimit, std::span<const Token> prompt) {
  options.validate();
  if (tokenLimit <= 0)
    fail("a sampler needs at least one token to choose from, not {}", tokenLimit);
  state_ = std::make_unique<State>(options, tokenLimit, prompt);
}

Sampler::Sampler(Sampler &&other) noexcept = default;
Sampler &Sampler::operator=(Sampler &&other) noexcept = default;
Sampler::~Sampler() = default;

Token Sampler::sample(std::span<float> logits) {
  if (logits.size() < state_->limit)
    fail("the sampler needs {} logits, but got {}", state_->limit, logits.size());
  state_->penalties.apply(logits);
  const Token token = state_->choose(logits.first(state_->limit));
  state_->penalties.countGenerated(token);
  return token;
}

Shortlist Sampler::shortlist() const {
  const Penalties &penalties = state_->penalties;
  return {state_->candidates, static_cast<int>(state_->limit), penalties.tokens(),
          penalties.mayRaise()};
}

} // namespace rlx
