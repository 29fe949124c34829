#include "tools/cli/Workload.h"

#include "runtime/support/Fail.h"
#include "tools/cli/Console.h"
#include "tools/cli/Paths.h"

#include <algorithm>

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

Workload fitted(Workload workload, const rlx::Plan &plan, size_t blockLength) {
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
