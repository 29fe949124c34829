#include "rlx/Session.h"
#include "runtime/generation/Denoiser.h"
#include "runtime/media/Kinds.h"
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

/// Starts with a run that is thrown away, which brings the weights into memory.
Samples sample(int runs, const std::function<double()> &measure) {
  measure();
  Samples samples;
  for (int i = 0; i < runs; ++i)
    samples.values.push_back(measure());
  return samples;
}

class Benchmark {
public:
  Benchmark(const rlx::Model &model, const Workload &workload, const BenchArguments &arguments)
      : model_(model), workload_(workload),
        sampling_(arguments.sampling.over(model.samplingDefaults())),
        diffusion_(arguments.diffusion.optionsFor(model.plan())),
        feeder_(model.plan(), arguments.diffusion.blockLengthFor(model.plan())),
        logits_(feeder_.blockLength() * model.plan().info().vocabularySize),
        randomTokens_(model.plan()), cached_(model.plan()) {
    if (diffusion_)
      rlx::checkSamplingForDiffusion(sampling_);
    sampling_.seed = sampling_.seed.value_or(0);
    if (workload_.decode > 0)
      feeder_.append(cached_, randomTokens_(workload_.depth));
  }

  /// Tokens a second for a prompt, of which only the last row's logits are asked for. A
  /// diffusion model needs none.
  Samples prefill() {
    const std::span<float> logits = diffusion_ ? std::span<float>() : logits_;
    return repeat([&] {
      const std::vector<rlx::Token> prompt = randomTokens_(workload_.prefill);
      rlx::Sequence sequence(model_.plan());
      return prompt.size() / secondsFor([&] { feeder_.append(sequence, prompt, logits); });
    });
  }

  /// Steps a second, of one token or one block each, with all logits and no sampling.
  Samples decode() {
    const size_t rows = feeder_.blockLength();
    return repeat([&] {
      const std::vector<rlx::Token> tokens = randomTokens_(workload_.decode, rows);
      rlx::Sequence sequence = cached_;
      const size_t steps = tokens.size() / rows;
      return steps / secondsFor([&] {
               for (size_t step = 0; step < steps; ++step)
                 feeder_.append(sequence, {&tokens[step * rows], rows}, logits_);
             });
    });
  }

  /// Tokens a second as `run` makes them: sampled, and turned into text.
  Samples generate(bool speculate) {
    std::vector<rlx::Token> prompt = RandomTokens(model_.plan())(
        inWholeBlocks(std::max(workload_.depth, 1), feeder_.blockLength()));
    for (const rlx::MediaKind kind : rlx::kMediaKinds) // A placeholder would need a medium.
      std::ranges::replace(prompt, model_.placeholder(kind).value_or(0), 0);
    rlx::Session session(model_);
    // Without diffusion the first token comes from the prompt's logits, and takes no step.
    const size_t untimed = diffusion_ ? 0 : 1;
    return repeat([&] {
      last = session.generate(prompt, {},
                              {.maxTokens = untimed + workload_.decode,
                               .sampling = sampling_,
                               .ignoreStopTokens = true,
                               .speculate = speculate,
                               .diffusion = diffusion_});
      return (last.tokens.size() - untimed) / last.decodeSeconds;
    });
  }

  /// The time that the sampler takes for the logits of a whole block.
  double blockSamplingSeconds() {
    const size_t width = model_.plan().info().vocabularySize;
    rlx::Sampler sampler(sampling_, width);
    const rlx::Token mask = rlx::maskTokenFor(model_, *diffusion_);
    return repeat([&] {
             rlx::Sequence sequence = cached_;
             feeder_.append(sequence, randomTokens_(feeder_.blockLength()), logits_);
             return secondsFor([&] {
               for (size_t at = 0; at < logits_.size(); at += width)
                 sampler.predict({&logits_[at], width}, mask);
             });
           })
        .mean();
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

  /// The last run of generate().
  rlx::Generation last;

private:
  Samples repeat(const std::function<double()> &measure) const {
    return sample(workload_.repeat, measure);
  }

  const rlx::Model &model_;
  const Workload &workload_;
  rlx::SamplingOptions sampling_;
  std::optional<rlx::DiffusionOptions> diffusion_;
  rlx::BlockFeeder feeder_;
  std::vector<float> logits_;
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

/// Figures as one JSON object at the end, or as lines when they come.
struct Report {
  void show(const std::string &line) const {
    if (!asJson)
      print(line + '\n');
  }

  void record(const std::string &name, int count, const Samples &rates,
              std::string_view unit = "tokens") {
    json[name + "_tokens_per_second"] = rates.mean();
    json[name + "_samples"] = rates.values;
    show(fmt::format("{:<9}{:>6} {:<6} {:>10.1f} ± {:.1f} {} a second", name, count, unit,
                     rates.mean(), rates.deviation(), unit));
  }

  bool asJson;
  rlx::OrderedJson json;
};

void measureInOrder(Benchmark &benchmark, const rlx::PlanInfo &info, const Workload &workload,
                    Report &report) {
  const Samples decode = benchmark.decode();
  report.record("decode", workload.decode, decode);
  report.record("generate", workload.decode, benchmark.generate(/*speculate=*/false));
  report.record("speculate", workload.decode, benchmark.generate(/*speculate=*/true));
  report.json["speculate_drafted_tokens"] = benchmark.last.draftedTokens;
  report.json["speculate_accepted_tokens"] = benchmark.last.acceptedTokens;
  report.show(fmt::format("Speculation drafted {} tokens, of which {} were right.",
                          benchmark.last.draftedTokens, benchmark.last.acceptedTokens));

  const double share = benchmark.samplerShare();
  const uint64_t bytes = bytesReadPerStep(info, workload);
  report.json["sampler_share"] = share;
  report.json["bytes_per_step"] = bytes;
  report.json["decode_bytes_per_second"] = bytes * decode.mean();
  report.show(fmt::format("A step reads {}, which is {} a second. The sampler takes {:.2f}% of it.",
                          rlx::formatBytes(bytes), rlx::formatBytes(bytes * decode.mean()),
                          100 * share));
}

void measureInBlocks(Benchmark &benchmark, size_t blockLength, const Workload &workload,
                     Report &report) {
  const Samples decode = benchmark.decode();
  report.record("decode", workload.decode / blockLength, decode, "steps");
  const Samples generate = benchmark.generate(/*speculate=*/false);
  report.record("generate", workload.decode, generate);

  const double perStep = static_cast<double>(workload.decode) / benchmark.last.diffusionSteps;
  const double stepping = 1 / decode.mean();
  const double sampling = benchmark.blockSamplingSeconds();
  report.json["generate_steps_per_second"] = generate.mean() / perStep;
  report.json["generate_tokens_per_step"] = perStep;
  report.json["block_length"] = blockLength;
  report.json["step_seconds"] = stepping;
  report.json["sampler_share"] = sampling / (stepping + sampling);
  report.show(fmt::format("Generation took {:.1f} steps a second, with {:.2f} tokens a step.",
                          generate.mean() / perStep, perStep));
  report.show(fmt::format("A step of {} tokens takes {:.2f} ms, and sampling them {:.2f} ms.",
                          blockLength, 1e3 * stepping, 1e3 * sampling));
}

rlx::OrderedJson describe(const rlx::Plan &plan) {
  return {{"architecture", plan.info().architecture},
          {"precision", plan.info().precision},
          {"target", plan.variant().target},
          {"threads", plan.threads()}};
}

void benchEncoder(const rlx::Plan &plan, const BenchArguments &arguments) {
  const Workload &workload = arguments.workload;
  const RandomBatch batch(plan, workload.batch);
  const Samples rates =
      sample(workload.repeat, [&] { return workload.batch / secondsFor([&] { batch.encode(); }); });
  rlx::OrderedJson json = describe(plan);
  json.update({{"batch", workload.batch},
               {"height", batch.height()},
               {"width", batch.width()},
               {"repeat", workload.repeat},
               {fmt::format("{}_per_second", batch.unit()), rates.mean()},
               {"samples", rates.values}});
  if (arguments.json)
    return print(json.dump(2) + '\n');
  print(fmt::format("{} at {} for {}; threads: {}; input: {} x {}\n", plan.info().architecture,
                    plan.info().precision, plan.variant().target, plan.threads(), batch.width(),
                    batch.height()));
  print(fmt::format("batch of {}: {:.2f} ± {:.2f} {} a second, {:.1f} ms a batch\n", workload.batch,
                    rates.mean(), rates.deviation(), batch.unit(),
                    1e3 * workload.batch / rates.mean()));
}

} // namespace

void benchCommand(const BenchArguments &arguments) {
  if (arguments.workload.prefill == 0 && arguments.workload.decode == 0)
    throw UsageError("with --prefill 0 and --decode 0 there is nothing to measure");
  const rlx::Model model = rlx::Model::load(planPath(arguments.plan), arguments.load);
  const rlx::Plan plan = measuredPart(model.plan(), arguments.workload, arguments.plan);
  arguments.kinds.check(plan);
  if (plan.info().encoder)
    return benchEncoder(plan, arguments);
  const size_t blockLength = arguments.diffusion.blockLengthFor(plan);
  const Workload workload = fitted(arguments.workload, plan, blockLength);
  Benchmark benchmark(model, workload, arguments);

  Report report{arguments.json, describe(plan)};
  report.json.update({{"prefill_tokens", workload.prefill},
                      {"decode_tokens", workload.decode},
                      {"depth", workload.depth},
                      {"repeat", workload.repeat}});
  report.show(fmt::format("{} at {} for {}; threads: {}; decode depth: {}",
                          plan.info().architecture, plan.info().precision, plan.variant().target,
                          plan.threads(), workload.depth));
  if (workload.prefill > 0)
    report.record("prefill", workload.prefill, benchmark.prefill());
  if (workload.decode > 0 && plan.info().diffusion)
    measureInBlocks(benchmark, blockLength, workload, report);
  else if (workload.decode > 0)
    measureInOrder(benchmark, plan.info(), workload, report);

  if (const rlx::ExpertUse use = plan.expertUse(); use.budget)
    report.json["experts"] = {{"budget", *use.budget},
                              {"hits", use.hits},
                              {"misses", use.misses},
                              {"hit_rate", hitRate(use)},
                              {"bytes_fetched", use.bytesFetched}};
  if (arguments.json)
    print(report.json.dump(2) + '\n');
  noteExpertUse(plan);
}

} // namespace rlxc::cli
