#include "tools/cli/Workload.h"

#include "runtime/support/Fail.h"
#include "tools/cli/Console.h"
#include "tools/cli/Paths.h"

#include <algorithm>
#include <cmath>

namespace rlxc::cli {

std::vector<rlx::Token> RandomTokens::operator()(size_t count, size_t blockLength) {
  std::vector<rlx::Token> tokens(count);
  for (size_t at = 0; at < count; ++at) {
    const size_t earlier = std::min<size_t>(at % blockLength, vocabulary_ - 1);
    do
      tokens[at] = random_() % vocabulary_;
    while (std::count(&tokens[at - earlier], &tokens[at], tokens[at]) > 0);
  }
  return tokens;
}

RandomBatch::RandomBatch(const rlx::Plan &encoder, size_t count) : encoder_(encoder) {
  const rlx::PlanInfo &info = encoder.info();
  const rlx::PlanInfo::Encoder &shape = *info.encoder;
  int height = shape.height;
  int width = shape.width;
  if (shape.patch == 0) {
    height = std::min(250, info.context);
    width = info.inputWidth;
  } else if (height == 0) {
    const int tokens = std::clamp<int>(std::sqrt(info.context) / shape.pool, 1, 16);
    height = width = tokens * shape.pool * shape.patch;
  }
  const size_t inputSize = size_t(shape.patch > 0 ? 3 : 1) * height * width;
  const size_t outputSize = shape.featureRows(height, width) * shape.featureWidth;
  values_.resize(count * inputSize);
  features_.resize(count * outputSize);
  std::mt19937 random(1);
  std::uniform_real_distribution<float> values(-1, 1);
  std::ranges::generate(values_, [&] { return values(random); });
  for (size_t index = 0; index < count; ++index)
    items_.push_back({std::span(values_).subspan(index * inputSize, inputSize), height, width,
                      std::span(features_).subspan(index * outputSize, outputSize)});
}

std::string_view RandomBatch::unit() const {
  if (encoder_.info().network)
    return "inputs";
  return encoder_.info().encoder->patch > 0 ? "images" : "sounds";
}

rlx::Plan measuredPart(const rlx::Plan &plan, const Workload &workload, const std::string &name) {
  if (workload.part.empty())
    return plan;
  const std::optional<rlx::Plan> tower = plan.tower(workload.part);
  if (!tower)
    rlx::fail("{} has no {} tower. Leave out --part to measure the plan itself.", name,
              workload.part);
  return *tower;
}

Workload fitted(Workload workload, const rlx::Plan &plan, size_t blockLength) {
  if (plan.info().encoder)
    workload.prefill = workload.decode = 0;
  const int context = plan.info().context;
  if (workload.prefill > context)
    rlx::fail("a prefill of {} tokens does not fit in the plan's context of {}. Lower --prefill.",
              workload.prefill, context);
  const int64_t decode = inWholeBlocks(workload.decode, blockLength);
  const int64_t prompt = inWholeBlocks(std::max(workload.depth, 1), blockLength);
  if (decode > 0 && prompt + decode > context)
    rlx::fail("decoding {} tokens after {} does not fit in the plan's context of {}. Lower "
              "--decode or --depth.",
              decode, prompt, context);
  workload.decode = decode;
  return workload;
}

double hitRate(const rlx::ExpertUse &use) {
  return use.misses == 0 ? 1 : static_cast<double>(use.hits) / (use.hits + use.misses);
}

void noteExpertUse(const rlx::Plan &plan) {
  if (const rlx::ExpertUse use = plan.expertUse(); use.budget)
    note(fmt::format("experts: a hit rate of {:.1f}% ({} of {}) under a budget of {} for {}; {} "
                     "fetched",
                     100 * hitRate(use), use.hits, use.hits + use.misses,
                     rlx::formatBytes(*use.budget), rlx::formatBytes(plan.info().expertBytes),
                     rlx::formatBytes(use.bytesFetched)));
}

std::string readPlainText(const std::string &argument) {
  const std::string bytes = readArgumentFile(argument);
  std::string text;
  for (size_t i = bytes.starts_with("\xEF\xBB\xBF") ? 3 : 0; i < bytes.size(); ++i)
    if (bytes[i] != '\r' || bytes[i + 1] != '\n')
      text += bytes[i];
  if (text.ends_with('\n'))
    text.pop_back();
  return text;
}

} // namespace rlxc::cli
