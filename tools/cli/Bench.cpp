#include "rlx/Session.h"
#include "runtime/sampling/Sampler.h"
#include "runtime/support/Fail.h"
#include "runtime/support/Json.h"
#include "tools/cli/Commands.h"
#include "tools/cli/Console.h"
#include "tools/cli/Paths.h"
#include "tools/cli/Workload.h"

#include <cmath>
#include <numeric>

namespace rlxc::cli {
namespace {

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
      : model_(model), workload_(arguments.workload), logits_(model.plan().info().vocabularySize),
        sampling_(arguments.sampling.over(model.samplingDefaults())), randomTokens_(model.plan()),
        cached_(model.plan()) {
    sampling_.seed = sampling_.seed.value_or(0);
    if (workload_.decode > 0)
      cached_.append(randomTokens_(workload_.depth));
  }

  /// Tokens a second for a prompt, of which only the last row's logits are asked for.
  Samples prefill() {
    return repeat([&] {
      const std::vector<rlx::Token> prompt = randomTokens_(workload_.prefill);
      rlx::Sequence sequence(model_.plan());
      return prompt.size() / secondsFor([&] { sequence.append(prompt, logits_); });
    });
  }

  /// Tokens a second, one a step, with all logits and no sampling.
  Samples decode() {
    return repeat([&] {
      const std::vector<rlx::Token> tokens = randomTokens_(workload_.decode);
      rlx::Sequence sequence = cached_;
      return tokens.size() / secondsFor([&] {
               for (const rlx::Token &token : tokens)
                 sequence.append({&token, 1}, logits_);
             });
    });
  }

  /// Tokens a second as `run` makes them: sampled, and turned into text.
  Samples generate(bool speculate) {
    const std::vector<rlx::Token> prompt =
        RandomTokens(model_.plan())(std::max(workload_.depth, 1));
    rlx::Session session(model_);
    return repeat([&] {
      // The first token comes from the prompt's logits, and takes no step of its own.
      const rlx::Generation reply = session.generate(prompt, {},
                                                     {.maxTokens = size_t{1} + workload_.decode,
                                                      .sampling = sampling_,
                                                      .ignoreStopTokens = true,
                                                      .speculate = speculate});
      drafted = reply.draftedTokens;
      accepted = reply.acceptedTokens;
      return (reply.tokens.size() - 1) / reply.decodeSeconds;
    });
  }

  /// The sampler's time over that of the steps with it. It is timed by itself, as it is smaller
  /// than the noise in the difference of decode() and generate().
  double samplerShare() {
    rlx::Sequence sequence = cached_;
    rlx::Sampler sampler(sampling_, logits_.size(), sequence.tokens());
    rlx::Token token = randomTokens_(1).front();
    double stepping = 0;
    double sampling = 0;
    for (int step = 0; step < workload_.decode; ++step) {
      stepping += secondsFor([&] { sequence.append({&token, 1}, logits_); });
      sampling += secondsFor([&] { token = sampler.sample(logits_); });
    }
    return sampling / (stepping + sampling);
  }

  /// Of the last run of generate().
  size_t drafted = 0;
  size_t accepted = 0;

private:
  Samples repeat(const std::function<double()> &measure) const {
    measure();
    Samples samples;
    for (int i = 0; i < workload_.repeat; ++i)
      samples.values.push_back(measure());
    return samples;
  }

  const rlx::Model &model_;
  const Workload &workload_;
  std::vector<float> logits_;
  rlx::SamplingOptions sampling_;
  RandomTokens randomTokens_;
  /// The --depth tokens that decoding goes on from.
  rlx::Sequence cached_;
};

/// Weights, and the keys and values that attention reads in the middle of the decoded tokens.
uint64_t bytesReadPerStep(const rlx::PlanInfo &info, const Workload &workload) {
  const int positions = workload.depth + (workload.decode + 1) / 2;
  uint64_t bytes = info.bytesPerStep;
  for (const rlx::PlanInfo::Cache &cache : info.caches)
    bytes += cache.bytesPerToken * (cache.window ? std::min(cache.window, positions) : positions);
  return bytes;
}

} // namespace

void benchCommand(const BenchArguments &arguments) {
  const Workload &workload = arguments.workload;
  if (workload.prefill == 0 && workload.decode == 0)
    throw UsageError("with --prefill 0 and --decode 0 there is nothing to measure");
  const rlx::Model model =
      rlx::Model::load(planPath(arguments.plan), {.threads = arguments.threads});
  const rlx::Plan &plan = model.plan();
  checkFits(workload, plan);
  Benchmark benchmark(model, arguments);

  rlx::OrderedJson report = {{"architecture", plan.info().architecture},
                             {"precision", plan.info().precision},
                             {"target", plan.variant().target},
                             {"threads", plan.threads()},
                             {"prefill_tokens", workload.prefill},
                             {"decode_tokens", workload.decode},
                             {"depth", workload.depth},
                             {"repeat", workload.repeat}};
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
                   plan.info().precision, plan.variant().target, plan.threads(), workload.depth));
  if (workload.prefill > 0)
    record("prefill", workload.prefill, benchmark.prefill());
  if (workload.decode > 0) {
    const Samples decode = benchmark.decode();
    record("decode", workload.decode, decode);
    record("generate", workload.decode, benchmark.generate(/*speculate=*/false));
    record("speculate", workload.decode, benchmark.generate(/*speculate=*/true));
    report["speculate_drafted_tokens"] = benchmark.drafted;
    report["speculate_accepted_tokens"] = benchmark.accepted;
    show(fmt::format("Speculation drafted {} tokens, of which {} were right.", benchmark.drafted,
                     benchmark.accepted));

    const double share = benchmark.samplerShare();
    const uint64_t bytes = bytesReadPerStep(plan.info(), workload);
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
