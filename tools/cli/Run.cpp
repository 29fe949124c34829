#include "rlx/Chat.h"
#include "runtime/support/Fail.h"
#include "tools/cli/Commands.h"
#include "tools/cli/Console.h"
#include "tools/cli/Paths.h"
#include "tools/cli/Workload.h"

#include <unistd.h>

#include <iostream>

namespace rlxc::cli {
namespace {

/// A terminal drops, without a word, what is typed on a line past this many bytes.
constexpr size_t kTerminalLineBytes = 4095;

std::string readPipedPrompt() {
  std::string text = readPlainText("-");
  if (text.empty())
    throw UsageError("there is no prompt. Give one as an argument, or on standard input.");
  return text;
}

rlx::Model loadModel(const RunArguments &arguments, const Toolchain *toolchain) {
  if (toolchain && !namesPlan(arguments.model))
    return toolchain->loadCachedPlan(arguments);
  if (!arguments.precision.empty() || arguments.context != 0)
    throw UsageError(fmt::format("--precision and --context say how to compile, but {} is a plan",
                                 arguments.model));
  return rlx::Model::load(planPath(arguments.model), {.threads = arguments.threads});
}

/// Streams replies to standard output.
class Replier {
public:
  Replier(const rlx::Model &model, const RunArguments &arguments)
      : model_(model), showStats_(arguments.stats),
        options_{.maxTokens = arguments.maxTokens,
                 .sampling = arguments.sampling.over(model.samplingDefaults()),
                 .stopStrings = arguments.stopStrings,
                 .speculate = !arguments.noSpeculation} {}

  void continueText(std::string_view prompt) {
    auto onText = [&](std::string_view piece) { print(piece); };
    finish(rlx::Session(model_).generate(prompt, onText, options_));
  }

  /// With a guard, Ctrl-C ends the reply.
  void answer(rlx::Chat &chat, std::string_view message, const InterruptGuard *guard = nullptr) {
    auto onText = [&](std::string_view piece) {
      print(piece);
      return !guard || !guard->interrupted();
    };
    finish(chat.send(message, onText, options_));
  }

private:
  void finish(const rlx::Generation &reply) const {
    if (!reply.text.ends_with('\n'))
      print("\n");
    if (reply.finishReason == rlx::FinishReason::Length &&
        reply.tokens.size() != options_.maxTokens)
      note(fmt::format("note: the reply stops here, as the context of {} tokens is full",
                       model_.plan().info().context));
    if (!showStats_)
      return;
    auto rate = [](size_t tokens, double seconds) { return seconds > 0 ? tokens / seconds : 0; };
    // The first token of a reply comes from the prompt's logits.
    note(fmt::format("prompt: {} tokens ({} cached), {:.1f} a second; reply: {} tokens, {:.1f} a "
                     "second",
                     reply.promptTokens, reply.cachedTokens,
                     rate(reply.promptTokens - reply.cachedTokens, reply.promptSeconds),
                     reply.tokens.size(),
                     rate(std::max<size_t>(reply.tokens.size(), 1) - 1, reply.decodeSeconds)));
    if (reply.draftedTokens > 0)
      note(fmt::format("speculation: {} of {} drafted tokens were right", reply.acceptedTokens,
                       reply.draftedTokens));
  }

  const rlx::Model &model_;
  bool showStats_;
  rlx::GenerateOptions options_;
};

/// A typed message, in which a backslash at the end of a line joins the next. Nothing at Ctrl-D.
std::optional<std::string> readMessage() {
  std::string message;
  printStatus("> ");
  for (std::string line; std::getline(std::cin, line); printStatus(". ")) {
    if (line.size() >= kTerminalLineBytes)
      rlx::fail("a terminal cuts lines at {} bytes. Give long text through a pipe.",
                kTerminalLineBytes);
    message += line;
    if (!line.ends_with('\\'))
      return message;
    message.back() = '\n';
  }
  printStatus("\n");
  return std::nullopt;
}

void converse(rlx::Chat &chat, Replier &replier) {
  const std::vector<rlx::Message> opening = chat.messages();
  note("Ctrl-C stops a reply, /clear starts afresh, and /exit or Ctrl-D leaves.");
  while (true) {
    try {
      const std::optional<std::string> message = readMessage();
      if (!message || message == "/exit")
        return;
      if (message == "/clear") {
        chat.messages() = opening;
      } else if (!message->empty()) {
        const InterruptGuard guard;
        replier.answer(chat, *message, &guard);
      }
    } catch (const rlx::Error &error) {
      note(fmt::format("error: {}", error.what())); // The conversation is as it was.
    }
  }
}

} // namespace

void runCommand(const RunArguments &arguments, const Toolchain *toolchain) {
  // A wrong command line should not have to wait for a download or a compile.
  arguments.sampling.over({});
  std::optional<std::string> prompt = arguments.prompt;
  if (prompt ? prompt == "-" : !isatty(STDIN_FILENO))
    prompt = readPipedPrompt();
  if (!prompt && arguments.raw)
    throw UsageError("--raw needs a prompt to continue");

  const rlx::Model model = loadModel(arguments, toolchain);
  Replier replier(model, arguments);
  if (arguments.raw) {
    replier.continueText(*prompt);
    return;
  }
  if (!model.codec().hasChatTemplate())
    rlx::fail("{} has no chat template. Use --raw to continue the prompt as plain text, or take "
              "an instruction-tuned model.",
              arguments.model);
  rlx::Chat chat(model);
  if (arguments.system)
    chat.messages().push_back({"system", *arguments.system});
  if (prompt)
    replier.answer(chat, *prompt);
  else
    converse(chat, replier);
}

} // namespace rlxc::cli
