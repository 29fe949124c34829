#include "runtime/sampling/Sampler.h"

#include "runtime/sampling/Draw.h"
#include "runtime/sampling/Penalties.h"
#include "runtime/sampling/TopK.h"
#include "runtime/support/Fail.h"

#include <cmath>
#include <utility>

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
  bool greedy;
  bool keepsAll;
  int candidates = 0;
  Penalties penalties;
  /// Absent if the options leave it out.
  std::optional<TopK> topK;
  Draw draw;
  std::vector<float> maxima;

  State(const SamplingOptions &options, int tokenLimit, std::span<const Token> prompt)
      : limit(tokenLimit), greedy(options.temperature == 0), penalties(options, tokenLimit, prompt),
        draw(options, limit) {
    maxima.reserve(Blocks::countFor(limit));
    if (options.topK > 0 && options.topK < tokenLimit)
      topK.emplace(options.topK, limit);
    if (greedy || topK)
      candidates = greedy ? 1 : options.topK;
    keepsAll = !topK && options.topP == 1 && options.minP == 0;
  }

  /// The logits to choose from, with the bias and the penalties.
  std::span<float> adjust(std::span<float> logits) const {
    if (logits.size() < limit)
      fail("the sampler needs {} logits, but got {}", limit, logits.size());
    penalties.apply(logits);
    return logits.first(limit);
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

  /// Works out the confidence only if it is given the logit of the mask.
  Prediction choose(std::span<float> logits, std::optional<float> maskLogit) {
    Blocks blocks(logits);
    const float best = findMaxima(blocks);
    if (best == kInfinity) {
      const auto bad = std::ranges::find_if(logits, [](float x) { return !(x < kInfinity); });
      fail("the logit of token {} is {}. The weights may be damaged, or a value overflowed.",
           bad - logits.begin(), std::abs(*bad));
    }
    if (best == -kInfinity)
      fail("no token can be chosen: every logit is minus infinity");

    if (!topK || (greedy && !maskLogit))
      return chooseAmong(blocks, best, maskLogit);
    topK->gather(blocks, maxima);
    Blocks gathered(topK->logits());
    findMaxima(gathered);
    const Prediction chosen = chooseAmong(gathered, best, maskLogit);
    return {topK->token(chosen.token), chosen.confidence};
  }

  Prediction chooseAmong(Blocks &blocks, float best, std::optional<float> maskLogit) {
    if (!greedy || maskLogit)
      draw.start(maxima, best);
    const size_t index = greedy ? findBest(blocks, best) : draw.choose(blocks);
    const float confidence =
        maskLogit ? draw.probability(blocks, index, keepsAll ? *maskLogit : -kInfinity) : 0;
    return {static_cast<Token>(index), confidence};
  }

  size_t findBest(Blocks &blocks, float best) const {
    const size_t block = std::ranges::find(maxima, best) - maxima.begin();
    return block * kBlockSize + findAtLeast(blocks[block], 0, best);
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
  const Token token = state_->choose(state_->adjust(logits), std::nullopt).token;
  state_->penalties.countGenerated(token);
  return token;
}

Prediction Sampler::predict(std::span<float> logits, Token mask) {
  logits = state_->adjust(logits);
  const bool amongThem = static_cast<size_t>(mask) < logits.size();
  return state_->choose(logits, amongThem ? std::exchange(logits[mask], -kInfinity) : -kInfinity);
}

Shortlist Sampler::shortlist() const {
  const Penalties &penalties = state_->penalties;
  return {state_->candidates, static_cast<int>(state_->limit), penalties.tokens(),
          penalties.mayRaise()};
}

} // namespace rlx
