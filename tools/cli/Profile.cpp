#include "runtime/generation/BlockFeeder.h"
#include "runtime/support/Fail.h"
#include "runtime/support/File.h"
#include "runtime/support/Json.h"
#include "tools/cli/Console.h"
#include "tools/cli/Limits.h"
#include "tools/cli/Paths.h"
#include "tools/cli/Workload.h"

namespace rlxc::cli {
namespace {

using Json = rlx::OrderedJson;
using rlx::DispatchReport;

std::string_view nameOf(rlx::Arithmetic arithmetic) {
  constexpr std::string_view kNames[] = {"f32", "bf16", "int8"};
  return kNames[static_cast<int>(arithmetic)];
}

/// The dispatches of one run of prefill, of decode or of an encoder.
struct Recording : rlx::Observer {
  void observe(const DispatchReport &report) override {
    reports.emplace_back(report).results = {};
    seconds += report.seconds;
  }

  /// One call of the plan: where its reports end, and its time with all that lies between them.
  struct Batch {
    size_t end;
    double seconds;
  };

  std::string_view name;
  int count = 0;
  std::string_view unit = "tokens";
  std::vector<DispatchReport> reports;
  std::vector<Batch> batches;
  double seconds = 0;
};

/// The fastest of several runs.
Recording fastest(int repeat, const std::function<void(Recording &)> &run) {
  Recording best;
  for (int index = 0; index < repeat; ++index) {
    Recording recording;
    recording.reports.reserve(best.reports.size());
    run(recording);
    if (index == 0 || recording.seconds < best.seconds)
      best = std::move(recording);
  }
  return best;
}

/// Appends random tokens to copies of `start`, `batch` at a time with the logits of the last
/// `asked`, and keeps the fastest run.
Recording record(std::string_view name, const rlx::Plan &plan, rlx::BlockFeeder &feeder,
                 const rlx::Sequence &start, int tokens, size_t batch, size_t asked, int repeat) {
  const std::vector<rlx::Token> ids = RandomTokens(plan)(tokens, feeder.blockLength());
  const size_t width = plan.info().vocabularySize;
  std::vector<float> logits(std::max<size_t>(asked, 1) * width);
  // Brings the weights into memory.
  rlx::Sequence(plan).append({ids.data(), 1}, {logits.data(), width});
  Recording best = fastest(repeat, [&](Recording &recording) {
    rlx::Sequence sequence = start;
    for (size_t first = 0; first < ids.size(); first += batch) {
      const double seconds = secondsFor([&] {
        feeder.append(sequence, {&ids[first], batch}, {logits.data(), asked * width}, &recording);
      });
      recording.batches.push_back({recording.reports.size(), seconds});
    }
  });
  best.name = name;
  best.count = tokens;
  return best;
}

Recording recordEncoder(const rlx::Plan &plan, const Workload &workload) {
  const RandomBatch batch(plan, workload.batch);
  batch.encode(); // Brings the weights into memory.
  Recording best = fastest(workload.repeat, [&](Recording &run) { batch.encode(&run); });
  best.name = "encode";
  best.count = workload.batch;
  best.unit = batch.unit();
  return best;
}

std::vector<Recording> recordAll(const rlx::Plan &plan, const Workload &workload, size_t block) {
  if (plan.info().encoder)
    return {recordEncoder(plan, workload)};
  std::vector<Recording> recordings;
  rlx::BlockFeeder feeder(plan, block);
  rlx::Sequence start(plan);
  if (workload.prefill > 0)
    recordings.push_back(record("prefill", plan, feeder, start, workload.prefill, workload.prefill,
                                plan.info().diffusion ? 0 : 1, workload.repeat));
  if (workload.decode > 0) {
    feeder.append(start, RandomTokens(plan)(workload.depth));
    recordings.push_back(
        record("decode", plan, feeder, start, workload.decode, block, block, workload.repeat));
  }
  return recordings;
}

/// A step as a whole, whose reading and computing could overlap.
struct Step {
  double limitSeconds() const { return std::max(readingSeconds, computingSeconds); }

  double seconds = 0;
  uint64_t bytes = 0;
  uint64_t operations = 0;
  double readingSeconds = 0;
  double computingSeconds = 0;
};

std::vector<Step> stepsOf(const Recording &recording, const Limits &limits) {
  std::vector<Step> steps;
  size_t index = 0;
  for (const Recording::Batch &batch : recording.batches) {
    Step &step = steps.emplace_back(batch.seconds);
    for (; index < batch.end; ++index) {
      const DispatchReport &report = recording.reports[index];
      step.bytes += report.bytes;
      step.operations += report.operations;
      step.computingSeconds += report.operations / limits.operationsPerSecond.at(report.arithmetic);
    }
    step.readingSeconds = step.bytes / limits.readBytesPerSecond;
  }
  return steps;
}

/// The sum of some dispatches.
struct Totals {
  void add(const DispatchReport &report, const Limits &limits) {
    const double reading = report.bytes / limits.readBytesPerSecond;
    const double computing = report.operations / limits.operationsPerSecond.at(report.arithmetic);
    ++calls;
    seconds += report.seconds;
    bytes += report.bytes;
    operations += report.operations;
    (reading >= computing ? readingSeconds : computingSeconds) += std::max(reading, computing);
    if (report.operations > 0)
      arithmetic = nameOf(report.arithmetic);
  }

  double limitShare() const { return (readingSeconds + computingSeconds) / seconds; }
  std::string_view limit() const {
    return readingSeconds >= computingSeconds ? "memory" : arithmetic;
  }

  std::string_view name;
  std::string_view arithmetic;
  int64_t calls = 0;
  double seconds = 0;
  uint64_t bytes = 0;
  uint64_t operations = 0;
  /// The least time that the dispatches could take, by the limit that binds each.
  double readingSeconds = 0;
  double computingSeconds = 0;
};

/// A recording by kernel, the slowest first.
struct Table {
  Table(const Recording &recording, const Limits &limits)
      : count(recording.count), unit(recording.unit) {
    for (const DispatchReport &report : recording.reports) {
      const auto found = std::ranges::find(kernels, report.kernel, &Totals::name);
      (found == kernels.end() ? kernels.emplace_back(report.kernel) : *found).add(report, limits);
      all.add(report, limits);
    }
    std::ranges::sort(kernels, std::greater(), &Totals::seconds);
  }

  Json json() const {
    auto figures = [](const Totals &totals) {
      return Json{{"calls", totals.calls},
                  {"seconds", totals.seconds},
                  {"bytes", totals.bytes},
                  {"operations", totals.operations},
                  {"bytes_per_second", totals.bytes / totals.seconds},
                  {"operations_per_second", totals.operations / totals.seconds},
                  {"limit_share", totals.limitShare()}};
    };
    Json table = {{unit, count}, {fmt::format("{}_per_second", unit), count / all.seconds}};
    table.update(figures(all));
    for (const Totals &kernel : kernels) {
      Json row = {{"name", kernel.name}, {"time_share", kernel.seconds / all.seconds}};
      row.update(figures(kernel));
      row["limit"] = kernel.limit();
      table["kernels"].push_back(row);
    }
    return table;
  }

  std::string text() const {
    size_t width = 6;
    for (const Totals &kernel : kernels)
      width = std::max(width, kernel.name.size());
    auto row = [&](const Totals &totals, std::string_view limit) {
      return fmt::format(
          "{:<{}} {:>6} {:>9.2f} {:>9.1f} {:>5.1f}% {:>9.1f} {:>8.2f} {:>6.1f} {:>7.1f} "
          "{:>5.0f}%{}\n",
          totals.name, width, totals.calls, totals.seconds * 1e3,
          totals.seconds / totals.calls * 1e6, 100 * totals.seconds / all.seconds,
          totals.bytes / 1e6, totals.operations / 1e9, totals.bytes / totals.seconds / 1e9,
          totals.operations / totals.seconds / 1e9, 100 * totals.limitShare(), limit);
    };
    std::string text =
        fmt::format("{:<{}} {:>6} {:>9} {:>9} {:>6} {:>9} {:>8} {:>6} {:>7} {:>6}\n", "Kernel",
                    width, "Calls", "ms", "us/call", "Time", "MB", "Gop", "GB/s", "Gop/s", "Limit");
    for (const Totals &kernel : kernels)
      text += row(kernel, fmt::format(" {}", kernel.limit()));
    return text + row(all, "");
  }

  int count;
  std::string unit;
  std::vector<Totals> kernels;
  Totals all{"All"};
};

std::string dump(const Json &json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

/// Chrome's trace event format, with a track for each recording. Times are in microseconds.
void writeTrace(rlx::AtomicFile &file, const std::vector<Recording> &recordings) {
  std::string text = R"({"traceEvents": [)";
  std::string_view separator = "\n";
  auto add = [&](const Json &event) {
    text.append(std::exchange(separator, ",\n")).append(dump(event, -1));
  };
  int track = 0;
  for (const Recording &recording : recordings) {
    add({{"name", "thread_name"},
         {"ph", "M"},
         {"pid", 1},
         {"tid", ++track},
         {"args", {{"name", recording.name}}}});
    for (const DispatchReport &report : recording.reports) {
      const std::chrono::duration<double, std::micro> start =
          report.start - recordings.front().reports.front().start;
      add({{"name", report.kernel},
           {"cat", recording.name},
           {"ph", "X"},
           {"pid", 1},
           {"tid", track},
           {"ts", start.count()},
           {"dur", report.seconds * 1e6},
           {"args",
            {{"layer", report.layer < 0 ? Json() : Json(report.layer)},
             {"rows", report.rows},
             {"bytes", report.bytes},
             {"operations", report.operations}}}});
    }
  }
  text += "\n]}\n";
  file.writeAt(0, std::as_bytes(std::span(text)));
  file.commit();
}

std::string asJson(const rlx::Plan &plan, const Workload &workload, const Limits &limits,
                   const std::vector<Recording> &recordings) {
  Json report = {{"architecture", plan.info().architecture},
                 {"precision", plan.info().precision},
                 {"target", plan.variant().target},
                 {"threads", plan.threads()},
                 {"limits", {{"read_bytes_per_second", limits.readBytesPerSecond}}}};
  for (const auto &[arithmetic, rate] : limits.operationsPerSecond)
    report["limits"][fmt::format("{}_operations_per_second", nameOf(arithmetic))] = rate;
  for (const Recording &recording : recordings)
    report[std::string(recording.name)] = Table(recording, limits).json();
  if (workload.decode > 0)
    report["decode"]["depth"] = workload.depth;
  if (workload.decode > 0 && plan.info().diffusion)
    for (const Step &step : stepsOf(recordings.back(), limits))
      report["decode"]["steps"].push_back({{"seconds", step.seconds},
                                           {"bytes", step.bytes},
                                           {"operations", step.operations},
                                           {"limit_seconds", step.limitSeconds()}});
  return dump(report, 2) + '\n';
}

std::string asText(const rlx::Plan &plan, const Workload &workload, const Limits &limits,
                   const std::vector<Recording> &recordings) {
  const std::string depth =
      plan.info().encoder ? "" : fmt::format("; decode depth: {}", workload.depth);
  std::string text =
      fmt::format("{} at {} for {}; threads: {}{}\nLimits: memory {:.1f} GB/s",
                  plan.info().architecture, plan.info().precision, plan.variant().target,
                  plan.threads(), depth, limits.readBytesPerSecond / 1e9);
  for (const auto &[arithmetic, rate] : limits.operationsPerSecond)
    text += fmt::format(", {} {:.0f} Gop/s", nameOf(arithmetic), rate / 1e9);
  text += '\n';
  for (const Recording &recording : recordings)
    text += fmt::format("\n{}: {} {}, {:.1f} a second\n{}", recording.name, recording.count,
                        recording.unit, recording.count / recording.seconds,
                        Table(recording, limits).text());
  if (workload.decode == 0 || !plan.info().diffusion)
    return text;
  const std::vector<Step> steps = stepsOf(recordings.back(), limits);
  text += '\n';
  for (const Step &step : steps)
    text += fmt::format(
        "A step of {} tokens: {:.2f} ms, {:.2f} times its limit (reading {:.2f} ms, "
        "computing {:.2f} ms)\n",
        workload.decode / steps.size(), 1e3 * step.seconds, step.seconds / step.limitSeconds(),
        1e3 * step.readingSeconds, 1e3 * step.computingSeconds);
  return text;
}

} // namespace

void profileCommand(const ProfileArguments &arguments) {
  const rlx::Plan plan = measuredPart(rlx::Plan::load(planPath(arguments.plan), arguments.load),
                                      arguments.workload, arguments.plan);
  arguments.kinds.check(plan);
  const size_t block = arguments.diffusion.blockLengthFor(plan);
  const Workload workload = fitted(arguments.workload, plan, block);
  std::optional<rlx::AtomicFile> trace;
  if (arguments.trace) {
    checkKeepsInputs(*arguments.trace, {arguments.plan});
    trace.emplace(*arguments.trace);
  }

  const Limits limits = Limits::measure(plan.variant(), plan.threads());
  const std::vector<Recording> recordings = recordAll(plan, workload, block);
  if (trace)
    writeTrace(*trace, recordings);
  print((arguments.json ? asJson : asText)(plan, workload, limits, recordings));
  noteExpertUse(plan);
}

} // namespace rlxc::cli
