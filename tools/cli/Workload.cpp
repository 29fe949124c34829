#include "tools/cli/Workload.h"

#include "runtime/support/Fail.h"
#include "tools/cli/Paths.h"

namespace rlxc::cli {

std::vector<rlx::Token> RandomTokens::operator()(size_t count) {
  std::vector<rlx::Token> tokens(count);
  for (rlx::Token &token : tokens)
    token = random_() % vocabulary_;
  return tokens;
}

void checkFits(const Workload &workload, const rlx::Plan &plan) {
  const int context = plan.info().context;
  if (workload.prefill > context)
    rlx::fail("a prefill of {} tokens does not fit in the plan's context of {}. Lower --prefill.",
              workload.prefill, context);
  if (workload.decode > 0 && int64_t{std::max(workload.depth, 1)} + workload.decode > context)
    rlx::fail("decoding {} tokens after {} does not fit in the plan's context of {}. Lower "
              "--decode or --depth.",
              workload.decode, std::max(workload.depth, 1), context);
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
