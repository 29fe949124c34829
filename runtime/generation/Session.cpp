#include "rlx/Session.h"

#include "runtime/core/Abi.h"
#include "runtime/generation/Generator.h"

namespace rlx {

Generation Session::generate(std::string_view prompt, const TextCallback &onText,
                             const GenerateOptions &options) {
  return generate(model_.rawPrompt(prompt), onText, options);
}

Generation Session::generate(std::span<const Token> prompt, const TextCallback &onText,
                             const GenerateOptions &options) {
  return generate(Prompt{{prompt.begin(), prompt.end()}}, onText, options);
}

Generation Session::generate(const Prompt &prompt, const TextCallback &onText,
                             const GenerateOptions &options) {
  const std::unique_ptr<Generator> generator = Generator::create(model_, prompt, onText, options);
  const size_t width = model_.plan().info().vocabularySize;
  // Not filled, so the rows for drafts take no time or memory until there is one.
  const auto logits = std::make_unique_for_overwrite<float[]>(generator->mostLogitRows() * width);
  generator->start(computed_);
  while (!generator->done()) {
    auto [feed, rows] = generator->next(abi::kStepRows, /*replies=*/1);
    feed.logits = {logits.get(), rows * width};
    model_.plan().forward({&feed, 1});
    generator->take(feed.logits);
  }
  return generator->finish();
}

} // namespace rlx
