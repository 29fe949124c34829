#include "rlx/Chat.h"
#include "runtime/generation/Denoiser.h"
#include "runtime/generation/Reply.h"
#include "runtime/media/Kinds.h"
#include "runtime/support/Fail.h"
#include "tools/cli/Commands.h"
#include "tools/cli/Console.h"
#include "tools/cli/DraftView.h"
#include "tools/cli/Encode.h"
#include "tools/cli/MediaFiles.h"
#include "tools/cli/Paths.h"
#include "tools/cli/Workload.h"

#include <unistd.h>

#include <csignal>
#include <iostream>
#include <utility>

namespace rlxc::cli {
namespace {

/// A terminal drops, without a word, what is typed on a line past this many bytes.
constexpr size_t kTerminalLineBytes = 4095;

/// Nothing for a chat on the terminal. Media may be a whole message, with no text.
std::optional<std::string> readPrompt(const RunArguments &arguments) {
  std::optional<std::string> prompt = arguments.prompt;
  if (prompt ? prompt == "-" : !isatty(STDIN_FILENO)) {
    prompt = readPlainText("-");
    if (prompt->empty() && arguments.media.files.empty())
      throw UsageError("there is no prompt. Give one as an argument or on standard input, or give "
                       "an encoder files with --image.");
  }
  if (!prompt && arguments.raw)
    throw UsageError("--raw needs a prompt to continue");
  return prompt;
}

/// The part of a block that is not final, with a shade for each masked place.
std::string draftOf(const rlx::BlockState &block, const rlx::TextCodec &codec) {
  std::string text;
  for (auto at = block.tokens.begin() + block.settled;; ++at) {
    const auto mask = std::find(at, block.tokens.end(), block.maskToken);
    text += codec.decode({at, mask});
    if (mask == block.tokens.end())
      return text;
    text += "░";
    at = mask;
  }
}

/// Shows thinking on standard error, and ends its line before anything else is shown.
class ThinkingView {
public:
  ~ThinkingView() { close(); }

  bool isOpen() const { return open_; }
  void add(std::string_view piece) {
    printStatus(piece);
    open_ = true;
  }
  void close() {
    if (std::exchange(open_, false))
      printStatus("\n\n");
  }

private:
  bool open_ = false;
};

/// Streams replies to standard output.
class Replier {
public:
  using Generate =
      std::function<rlx::Generation(const rlx::TextCallback &, const rlx::GenerateOptions &)>;

  Replier(const rlx::Model &model, const RunArguments &arguments)
      : model_(model), showStats_(arguments.stats),
        options_{.maxTokens = arguments.maxTokens,
                 .sampling = arguments.sampling.over(model.samplingDefaults()),
                 .stopStrings = arguments.stopStrings,
                 .speculate = !arguments.noSpeculation,
                 .diffusion = arguments.diffusion.optionsFor(model.plan())},
        showDrafts_(options_.diffusion && DraftView::possible()) {
    if (arguments.jsonSchemaFile) {
      options_.jsonSchema = readPlainText(*arguments.jsonSchemaFile);
      // A bad one throws now, and not at each message of a chat.
      const rlx::Reply check(model, {}, {}, options_);
    }
    if (options_.diffusion) // Now, and not at each message of a chat.
      rlx::checkSamplingForDiffusion(*options_.sampling);
  }

  /// Ctrl-C ends the reply.
  void reply(const Generate &generate) const {
    const InterruptGuard guard;
    report(stream(generate, &guard));
  }

  /// Ctrl-C ends the program, though not before a draft is off the screen.
  void replyOnce(const Generate &generate) const {
    std::optional<InterruptGuard> guard;
    if (showDrafts_)
      guard.emplace();
    const rlx::Generation reply = stream(generate, guard ? &*guard : nullptr);
    guard.reset();
    if (reply.finishReason == rlx::FinishReason::Cancelled)
      std::raise(SIGINT);
    report(reply);
  }

private:
  rlx::Generation stream(const Generate &generate, const InterruptGuard *guard) const {
    rlx::GenerateOptions options = options_;
    ThinkingView thinking;
    options.onThinking = [&](std::string_view piece) { thinking.add(piece); };
    std::optional<DraftView> view;
    if (showDrafts_) {
      view.emplace();
      options.onBlock = [&](const rlx::BlockState &block) {
        view->show(thinking.isOpen() ? "" : draftOf(block, model_.codec()));
      };
    }
    auto onText = [&](std::string_view piece) {
      if (!piece.empty())
        thinking.close();
      if (view)
        view->add(piece);
      else
        print(piece);
      return !guard || !guard->interrupted();
    };
    return generate(onText, options);
  }

  void report(const rlx::Generation &reply) const {
    if (!reply.text.ends_with('\n'))
      print("\n");
    if (reply.finishReason == rlx::FinishReason::Length &&
        reply.tokens.size() != options_.maxTokens)
      note(fmt::format("note: the reply stops here, as the context of {} tokens is full",
                       model_.plan().info().context));
    else if (reply.finishReason == rlx::FinishReason::Length && reply.text.empty() &&
             !reply.thinking.empty())
      note("note: the thinking took all of --max-tokens, so there is no answer");
    if (showStats_)
      noteStats(reply);
    noteExpertUse(model_.plan());
  }

  void noteStats(const rlx::Generation &reply) const {
    auto rate = [](size_t count, double per) { return per > 0 ? count / per : 0; };
    // The first token of a reply comes from the prompt's logits. With diffusion, it is the prompt's
    // partial last block that belongs to the other side.
    size_t prefilled = reply.promptTokens - reply.cachedTokens;
    size_t decoded = reply.tokens.size();
    if (options_.diffusion)
      prefilled -= reply.promptTokens % options_.diffusion->blockLength;
    else if (decoded > 0)
      --decoded;
    note(fmt::format("prompt: {} tokens ({} cached), {:.1f} a second; reply: {} tokens, {:.1f} a "
                     "second",
                     reply.promptTokens, reply.cachedTokens, rate(prefilled, reply.promptSeconds),
                     reply.tokens.size(), rate(decoded, reply.decodeSeconds)));
    if (reply.towerRuns > 0)
      note(fmt::format("media: {} encoded in {:.2f} s", reply.towerRuns, reply.towerSeconds));
    if (reply.draftedTokens > 0)
      note(fmt::format("speculation: {} of {} drafted tokens were right", reply.acceptedTokens,
                       reply.draftedTokens));
    if (options_.diffusion)
      note(fmt::format("diffusion: {} steps, {:.1f} a second, {:.2f} tokens a step",
                       reply.diffusionSteps, rate(reply.diffusionSteps, reply.decodeSeconds),
                       rate(decoded, reply.diffusionSteps)));
  }

  const rlx::Model &model_;
  bool showStats_;
  rlx::GenerateOptions options_;
  bool showDrafts_;
};

Replier::Generate answerTo(rlx::Chat &chat, const std::vector<rlx::Medium> &media,
                           std::string_view message) {
  return
      [&chat, &media, message](const auto &...rest) { return chat.send(media, message, rest...); };
}

/// The medium of a line such as "/image cat.jpg", or nothing if the line is no such command.
std::optional<rlx::Medium> attachment(const rlx::Model &model, std::string_view line,
                                      const MediaFlags &flags) {
  const std::string_view command = line.substr(0, line.find(' '));
  for (const rlx::MediaKind kind : rlx::kMediaKinds) {
    if (command != fmt::format("/{}", rlx::nameOf(kind)))
      continue;
    const std::string path = typedPath(line.substr(command.size()));
    if (path.empty())
      rlx::fail("{} needs a file", command);
    rlx::Medium medium = prepareFile(model, kind, path, flags);
    note(fmt::format("{} goes with your next message. /detach takes it back.", path));
    return medium;
  }
  return std::nullopt;
}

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

/// `attached` goes with the first message that gets a reply.
void converse(const rlx::Model &model, rlx::Chat &chat, const Replier &replier,
              std::vector<rlx::Medium> attached, const MediaFlags &flags) {
  const std::vector<rlx::Message> opening = chat.messages();
  note("Ctrl-C stops a reply, /clear starts afresh, and /exit or Ctrl-D leaves.");
  if (!model.plan().info().towers.empty())
    note("/image FILE, /audio FILE and /video FILE attach a file to the next message.");
  while (true) {
    try {
      const std::optional<std::string> message = readMessage();
      if (!message || message == "/exit")
        return;
      if (message == "/clear") {
        chat.messages() = opening;
        attached.clear();
      } else if (message == "/detach") {
        attached.clear();
      } else if (std::optional<rlx::Medium> medium = attachment(model, *message, flags)) {
        attached.push_back(std::move(*medium));
      } else if (!message->empty() || !attached.empty()) {
        replier.reply(answerTo(chat, attached, *message));
        attached.clear();
      }
    } catch (const rlx::Error &error) {
      note(fmt::format("error: {}", error.what())); // The conversation is as it was.
    }
  }
}

} // namespace

rlx::Model loadModel(const RunArguments &arguments, const Toolchain *toolchain) {
  if (toolchain && !namesPlan(arguments.model))
    return toolchain->loadCachedPlan(arguments);
  if (!arguments.precision.empty() || arguments.context != 0)
    throw UsageError(fmt::format("--precision and --context say how to compile, but {} is a plan",
                                 arguments.model));
  return rlx::Model::load(planPath(arguments.model), arguments.load);
}

void runCommand(const RunArguments &arguments, const Toolchain *toolchain) {
  // A wrong command line should not have to wait for a download or a compile.
  arguments.sampling.over({});
  arguments.diffusion.options();
  checkFilesExist(arguments.media);
  // With files it may be an encoder, which leaves standard input alone.
  const bool hasFiles = !arguments.media.files.empty();
  std::optional<std::string> prompt = hasFiles ? std::nullopt : readPrompt(arguments);

  const rlx::Model model = loadModel(arguments, toolchain);
  arguments.kinds.check(model.plan());
  if (model.plan().info().encoder)
    return runEncoder(model.plan(), arguments);
  if (hasFiles)
    prompt = readPrompt(arguments);
  const Replier replier(model, arguments);
  const std::vector<rlx::Medium> media = prepareMedia(model, arguments.media);
  if (arguments.raw) {
    const rlx::Prompt raw = model.rawPrompt(*prompt, media);
    replier.replyOnce(
        [&](const auto &...rest) { return rlx::Session(model).generate(raw, rest...); });
    return;
  }
  if (!model.codec().hasChatTemplate())
    rlx::fail("{} has no chat template. Use --raw to continue the prompt as plain text, or take "
              "an instruction-tuned model.",
              arguments.model);
  rlx::Chat chat(model);
  if (arguments.think)
    chat.setThinking(true);
  if (arguments.system)
    chat.messages().push_back({"system", *arguments.system});
  if (prompt)
    replier.replyOnce(answerTo(chat, media, *prompt));
  else
    converse(model, chat, replier, media, arguments.media);
}

} // namespace rlxc::cli
