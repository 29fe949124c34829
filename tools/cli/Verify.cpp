#include "runtime/generation/Denoiser.h"
#include "runtime/generation/TextSettings.h"
#include "runtime/support/Fail.h"
#include "runtime/support/Json.h"
#include "tools/cli/Comparison.h"
#include "tools/cli/Console.h"
#include "tools/cli/Models.h"
#include "tools/cli/Paths.h"
#include "tools/cli/Workload.h"

namespace fs = std::filesystem;

namespace rlxc::cli {
namespace {

using Json = rlx::OrderedJson;

constexpr int kDefaultWindow = 512;
constexpr int kDefaultRandomTokens = 512;

constexpr std::string_view kBuiltInText =
    R"(The ferry leaves the north pier at a quarter past six, and in winter that is well before
sunrise. Most of the passengers work at the hospital or the market on the other side, and they know
each other by sight. The crossing takes 35 minutes. When the river is high, the captain steers
upstream first and lets the current carry the boat back towards the landing, which saves fuel.

A tide table lists the times and heights of high and low water. The tides are strongest near the
new moon and the full moon, because the sun and the moon then pull along the same line. Why, then,
does high water come about 50 minutes later each day? The moon has moved on in its orbit, so the
earth must turn a little further to catch up with it.

def next_departure(timetable, now):
    """Return the first departure after `now`, or None if the last boat has left."""
    later = [time for time in timetable if time > now]
    if not later:
        return None
    return min(later)

"Is there time for a coffee?" she asked. He looked at the clock, counted the people in the queue,
and said that there was not, but that the machine on board had been repaired on Tuesday.)";

std::vector<rlx::Token> readTokens(const rlx::Model &model, const VerifyArguments &arguments) {
  if (!arguments.text && model.plan().asset(rlx::kTokenizerAsset).empty())
    return RandomTokens(model.plan())(arguments.tokens.value_or(kDefaultRandomTokens));
  const std::string name = arguments.text.value_or("the built-in text");
  const std::string text = arguments.text ? readPlainText(name) : std::string(kBuiltInText);
  std::vector<rlx::Token> tokens;
  try {
    tokens = model.codec().encode(text);
  } catch (const rlx::Error &error) {
    rlx::fail("cannot tokenize {}: {}", name, error.what());
  }
  if (tokens.size() < 3)
    rlx::fail("{} is too short: it has {} tokens, and at least 3 are needed", name, tokens.size());
  if (arguments.tokens && *arguments.tokens < std::ssize(tokens))
    tokens.resize(*arguments.tokens);
  return tokens;
}

/// The tokens that the model wants at the start of a text, such as a BOS.
std::vector<rlx::Token> promptPrefix(const rlx::Plan &plan, const std::string &name) {
  const std::span<const std::byte> asset = plan.asset(rlx::kTextSettingsAsset);
  const std::string_view packed(reinterpret_cast<const char *>(asset.data()), asset.size());
  return rlx::TextSettings::unpack(packed, name).promptPrefix;
}

/// The plan's file has a name only between the end of compiling and the end of loading.
rlx::Plan compileReference(const VerifyArguments &arguments) {
  const fs::path checkpoint = fetchModel(arguments.model, /*withWeights=*/true, "text");
  std::random_device random;
  const fs::path path =
      fs::temp_directory_path() / fmt::format("rlxc-{:08x}{:08x}.rlx", random(), random());
  const std::unique_ptr<const char, int (*)(const char *)> remover(path.c_str(), std::remove);
  compileWithProgress(checkpoint, path,
                      {.precision = "f32", .part = "text", .threads = arguments.load.threads});
  return rlx::Plan::load(path, {.threads = arguments.load.threads});
}

/// Cuts the text up as llama-perplexity does: the prefix replaces the start of each window.
void addWindows(Comparison &comparison, std::span<rlx::Token> tokens, size_t window,
                std::span<const rlx::Token> prefix, bool secondHalf,
                std::optional<rlx::Token> mask) {
  if (secondHalf && tokens.size() > window)
    tokens = tokens.first(tokens.size() / window * window);
  for (size_t start = 0; start < tokens.size(); start += window) {
    const std::span part = tokens.subspan(start, std::min(window, tokens.size() - start));
    std::copy_n(prefix.begin(), std::min(prefix.size(), part.size()), part.begin());
    const size_t first = secondHalf ? part.size() / 2 : 0;
    if (mask)
      comparison.addMaskedWindow(part, first, *mask);
    else
      comparison.addWindow(part, first);
  }
}

/// The index of the first stage that diverges.
std::optional<size_t> firstDivergence(const Comparison::Summary &summary) {
  const auto found = std::ranges::find(summary.stages, true, &Comparison::Stage::diverges);
  if (found == summary.stages.end())
    return std::nullopt;
  return found - summary.stages.begin();
}

std::string stageName(const Comparison::Summary &summary, size_t index) {
  return index + 1 < summary.stages.size() ? fmt::format("layer {}", index) : "logits";
}

std::string asJson(const rlx::Plan &plan, const Comparison::Summary &summary, int window) {
  Json stages = Json::array();
  for (const Comparison::Stage &stage : summary.stages)
    stages.push_back({{"name", stageName(summary, stages.size())},
                      {"relative_error", stage.error},
                      {"residual", stage.residual}});
  const std::optional<size_t> first = firstDivergence(summary);
  const Json report = {{"precision", plan.info().precision},
                       {"window", window},
                       {"scored_tokens", summary.rows},
                       {"kl_mean", summary.meanKl},
                       {"kl_p99", summary.percentile99Kl},
                       {"kl_max", summary.greatestKl},
                       {"top1_agreement", summary.topAgreement},
                       {"perplexity", summary.perplexity},
                       {"reference_perplexity", summary.referencePerplexity},
                       {"first_divergence", first ? Json(stageName(summary, *first)) : Json()},
                       {"stages", stages}};
  return report.dump(2) + '\n';
}

std::string asText(const rlx::Plan &plan, const Comparison::Summary &summary, int window) {
  std::string text = "Relative error of the residual stream\n";
  const std::optional<size_t> first = firstDivergence(summary);
  for (size_t index = 0; index < summary.stages.size(); ++index) {
    const Comparison::Stage &stage = summary.stages[index];
    const bool isBranch = !stage.residual && index + 1 < summary.stages.size();
    text += fmt::format("  {:<10}{:>9.2e}{}{}\n", stageName(summary, index), stage.error,
                        isBranch ? "  (of what the layer adds last)" : "",
                        index == first ? "  <- diverges" : "");
  }
  text += fmt::format("\n{} against f32, on {} tokens in windows of {}\n", plan.info().precision,
                      summary.rows, window);
  text += fmt::format("  KL divergence    mean {:.6f}, 99th percentile {:.6f}, greatest {:.6f}\n",
                      summary.meanKl, summary.percentile99Kl, summary.greatestKl);
  text += fmt::format("  Top-1 agreement  {:.2f}%\n", 100 * summary.topAgreement);
  text += fmt::format("  Perplexity       {:.4f}, against {:.4f} ({:+.2f}%)\n", summary.perplexity,
                      summary.referencePerplexity,
                      100 * (summary.perplexity / summary.referencePerplexity - 1));
  return first ? text : text + "No layer diverges.\n";
}

} // namespace

void verifyCommand(const VerifyArguments &arguments) {
  const rlx::Model model = rlx::Model::load(planPath(arguments.plan), arguments.load);
  const rlx::Plan &plan = model.plan();
  if (plan.info().encoder)
    rlx::fail("{} is an encoder, and verify compares only language models. Compile the model with "
              "--precision f32 too, and compare the features that `rlxc eval` writes for each.",
              arguments.plan);
  std::optional<rlx::Token> mask;
  if (const auto diffusion = arguments.diffusion.optionsFor(plan))
    mask = rlx::maskTokenFor(model, *diffusion);
  const int window = arguments.window.value_or(std::clamp(plan.info().context, 3, kDefaultWindow));
  if (window > plan.info().context)
    rlx::fail("a window of {} tokens does not fit in the plan's context of {}. Lower --window.",
              window, plan.info().context);
  std::vector<rlx::Token> tokens = readTokens(model, arguments);
  if (const rlx::Token greatest = std::ranges::max(tokens); greatest >= plan.info().vocabularySize)
    rlx::fail("the text has the token id {}, but the model's vocabulary has only {} tokens",
              greatest, plan.info().vocabularySize);

  const rlx::Plan reference = compileReference(arguments);
  std::optional<Comparison> comparison;
  try {
    comparison.emplace(plan, reference, arguments.diffusion.blockLengthFor(plan));
  } catch (const rlx::Error &error) {
    rlx::fail("cannot compare {} with {}: {}. Give the model that the plan was compiled from.",
              arguments.plan, arguments.model, error.what());
  }
  note(fmt::format("Comparing on {} tokens", tokens.size()));
  addWindows(*comparison, tokens, window, promptPrefix(plan, arguments.plan), arguments.secondHalf,
             mask);

  const Comparison::Summary summary = comparison->summary();
  print((arguments.json ? asJson : asText)(plan, summary, window));
  noteExpertUse(plan);
  if (const std::optional<size_t> first = firstDivergence(summary))
    rlx::fail("{} first diverges from {} at {}. If it was compiled from these weights, check it "
              "for damage with `rlxc inspect --check`.",
              arguments.plan, arguments.model, stageName(summary, *first));
}

} // namespace rlxc::cli
