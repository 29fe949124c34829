#include "rlx/Session.h"
#include "runtime/sampling/Sampler.h"
#include "runtime/support/Fail.h"
#include "runtime/support/Json.h"
#include "tools/cli/Commands.h"
#include "tools/cli/Console.h"
#include "tools/cli/Paths.h"

#include <cmath>
#include <numeric>
#include <random>

namespace rlxc::cli {
namespace {

template <class Work> double secondsFor(Work work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// The results of one measurement's repeats.
struct Samples {
  std::vector<double> values;

  double mean() const { return std::accumulate(values.begin(), values.end(), 0.0) / values.size(); }
  double deviation() const {
    const double middle = mean();
    double squares = 0;
    for (const double value : values)
      squares += (value - middle) * (value - middle);
    return values.size() > 1 ? std::sqrt(squares / (values.size() - 1)) : 0;
  }
};

/// Each measurement starts with a run that is thrown away, which brings the weights into memory.
class Benchmark {
public:
  Benchmark(const rlx::Model &model, const BenchArguments &arguments)
      : model_(model), arguments_(arguments), logits_(model.plan().info().vocabularySize),
        sampling_(arguments.sampling.over(model.samplingDefaults())), cached_(model.plan()) {
    sampling_.seed = sampling_.seed.value_or(0);
    if (arguments.decode > 0 && arguments.depth > 0)
      cached_.append(randomTokens(arguments.depth));
  }

  /// Tokens a second for a prompt, of which only the last row's logits are asked for.
  Samples prefill() {
    return repeat([&] {
      const std::vector<rlx::Token> prompt = randomTokens(arguments_.prefill);
      rlx::Sequence sequence(model_.plan());
      return prompt.size() / secondsFor([&] { sequence.append(prompt, logits_); });
    });
  }

  /// Tokens a second, one a step, with all logits and no sampling.
  Samples decode() {
    return repeat([&] {
      const std::vector<rlx::Token> tokens = randomTokens(arguments_.decode);
      rlx::Sequence sequence = cached_;
      return tokens.size() / secondsFor([&] {
               for (const rlx::Token &token : tokens)
                 sequence.append({&token, 1}, logits_);
             });
    });
  }

  /// Tokens a second as `run` makes them: sampled, and turned into text.
  Samples generate() {
    const std::vector<rlx::Token> prompt = randomTokens(std::max(arguments_.depth, 1));
    rlx::Session session(model_);
    return repeat([&] {
      // The first token comes from the prompt's logits, and takes no step of its own.
      const rlx::Generation reply = session.generate(prompt, {},
                                                     {.maxTokens = size_t{1} + arguments_.decode,
                                                      .sampling = sampling_,
                                                      .ignoreStopTokens = true});
      return (reply.tokens.size() - 1) / reply.decodeSeconds;
    });
  }

  /// The sampler's time over that of the steps with it. It is timed by itself, as it is smaller
  /// than the noise in the difference of decode() and generate().
  double samplerShare() {
    rlx::Sequence sequence = cached_;
    rlx::Sampler sampler(sampling_, logits_.size(), sequence.tokens());
    rlx::Token token = randomTokens(1).front();
    double stepping = 0;
    double sampling = 0;
    for (int step = 0; step < arguments_.decode; ++step) {
      stepping += secondsFor([&] { sequence.append({&token, 1}, logits_); });
      sampling += secondsFor([&] { token = sampler.sample(logits_); });
    }
    return sampling / (stepping + sampling);
  }

private:
  Samples repeat(const std::function<double()> &measure) const {
    measure();
    Samples samples;
    for (int i = 0; i < arguments_.repeat; ++i)
      samples.values.push_back(measure());
    return samples;
  }

  std::vector<rlx::Token> randomTokens(int count) {
    std::vector<rlx::Token> tokens(count);
    for (rlx::Token &token : tokens)
      token = random_() % logits_.size();
    return tokens;
  }

  const rlx::Model &model_;
  const BenchArguments &arguments_;
  std::vector<float> logits_;
  rlx::SamplingOptions sampling_;
  std::mt19937 random_{1}; // NOLINT(bugprone-random-generator-seed): runs must be comparable.
  /// The --depth tokens that decoding goes on from.
  rlx::Sequence cached_;
};

/// Weights, and the keys and values that attention reads in the middle of the decoded tokens.
uint64_t bytesReadPerStep(const rlx::PlanInfo &info, const BenchArguments &arguments) {
  const int positions = arguments.depth + (arguments.decode + 1) / 2;
  uint64_t bytes = info.bytesPerStep;
  for (const rlx::PlanInfo::Cache &cache : info.caches)
    bytes += cache.bytesPerToken * (cache.window ? std::min(cache.window, positions) : positions);
  return bytes;
}

void checkFits(const BenchArguments &arguments, int context) {
  if (arguments.prefill > context)
    rlx::fail("a prefill of {} tokens does not fit in the plan's context of {}. Lower --prefill.",
              arguments.prefill, context);
  if (arguments.decode > 0 && int64_t{std::max(arguments.depth, 1)} + arguments.decode > context)
    rlx::fail("decoding {} tokens after {} does not fit in the plan's context of {}. Lower "
              "--decode or --depth.",
              arguments.decode, std::max(arguments.depth, 1), context);
}

} // namespace

void benchCommand(const BenchArguments &arguments) {
  if (arguments.prefill == 0 && arguments.decode == 0)
    throw UsageError("with --prefill 0 and --decode 0 there is nothing to measure");
  const rlx::Model model =
      rlx::Model::load(planPath(arguments.plan), {.threads = arguments.threads});
  const rlx::Plan &plan = model.plan();
  checkFits(arguments, plan.info().context);
  Benchmark benchmark(model, arguments);

  rlx::OrderedJson report = {{"architecture", plan.info().architecture},
                             {"precision", plan.info().precision},
                             {"target", plan.variant().target},
                             {"threads", plan.threads()},
                             {"prefill_tokens", arguments.prefill},
                             {"decode_tokens", arguments.decode},
                             {"depth", arguments.depth},
                             {"repeat", arguments.repeat}};
  auto show = [&](const std::string &line) {
    if (!arguments.json)
      print(line + '\n');
  };
  auto record = [&](const std::string &name, int tokens, const Samples &rates) {
    report[name + "_tokens_per_second"] = rates.mean();
    report[name + "_samples"] = rates.values;
    show(fmt::format("{:<9}{:>6} tokens {:>10.1f} ± {:.1f} tokens a second", name, tokens,
                     rates.mean(), rates.deviation()));
  };

  show(fmt::format("{} at {} for {}; threads: {}; decode depth: {}", plan.info().architecture,
                   plan.info().precision, plan.variant().target, plan.threads(), arguments.depth));
  if (arguments.prefill > 0)
    record("prefill", arguments.prefill, benchmark.prefill());
  if (arguments.decode > 0) {
    const Samples decode = benchmark.decode();
    record("decode", arguments.decode, decode);
    record("generate", arguments.decode, benchmark.generate());

    const double share = benchmark.samplerShare();
    const uint64_t bytes = bytesReadPerStep(plan.info(), arguments);
    report["sampler_share"] = share;
    report["bytes_per_step"] = bytes;
    report["decode_bytes_per_second"] = bytes * decode.mean();
    show(fmt::format("A step reads {}, which is {} a second. The sampler takes {:.2f}% of it.",
                     rlx::formatBytes(bytes), rlx::formatBytes(bytes * decode.mean()),
                     100 * share));
  }
  if (arguments.json)
    print(report.dump(2) + '\n');
}

} // namespace rlxc::cli
