// The flags of every command. They share a file because CLI11 is slow to compile.

#include "runtime/support/Fail.h"
#include "tools/cli/Commands.h"
#include "tools/cli/Console.h"
#include "tools/cli/MediaFiles.h"
#include "tools/cli/Serve.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <fmt/core.h>

#include <charconv>
#include <cmath>
#include <limits>

namespace rlxc::cli {
namespace {

constexpr int kMaxThreads = 1024;
constexpr int kMaxBatch = 1024;
/// The group of the flags that only an encoder takes.
constexpr const char *kEncoders = "Encoders";

std::string withDefault(std::string_view help, const auto &value) {
  return fmt::format("{}. Default: {}", help, value);
}

template <class T> bool parseNumber(std::string_view text, T &value) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && end == text.data() + text.size();
}

/// A whole number in a range. CLI11's own conversion would take 010 for 8, and wrap -1 around.
template <class T = int, class Target>
CLI::Option *addCount(CLI::App &command, const std::string &name, Target &target, T least,
                      const std::string &help, T most = std::numeric_limits<T>::max()) {
  const CLI::callback_t store = [=, &target](const CLI::results_t &words) {
    T value = 0;
    if (!parseNumber(words.back(), value) || value < least || value > most)
      throw UsageError(fmt::format("{} must be a whole number from {} to {}, not '{}'", name, least,
                                   most, words.back()));
    target = value;
    return true;
  };
  return command.add_option(name, store, help)->type_name("N");
}

CLI::Option *addReal(CLI::App &command, const std::string &name, std::optional<float> &target,
                     const std::string &help) {
  const CLI::callback_t store = [=, &target](const CLI::results_t &words) {
    if (!parseNumber(words.back(), target.emplace()))
      throw UsageError(fmt::format("{} must be a number, not '{}'", name, words.back()));
    return true;
  };
  return command.add_option(name, store, help)->type_name("X");
}

/// Text as it was given, where CLI11 would take an empty word for an absent one.
template <class Target>
CLI::Option *addText(CLI::App &command, const std::string &name, const std::string &type,
                     Target &target, const std::string &help) {
  const CLI::callback_t store = [&target](const CLI::results_t &words) {
    target = words.back();
    return true;
  };
  return command.add_option(name, store, help)->type_name(type);
}

/// A flag that may be given many times, with one word each.
CLI::Option *addRepeated(CLI::App &command, const std::string &name, const std::string &type,
                         const std::function<void(const std::string &)> &take,
                         const std::string &help) {
  const CLI::callback_t store = [take](const CLI::results_t &words) {
    std::ranges::for_each(words, take);
    return true;
  };
  return command.add_option(name, store, help + "; may be repeated")->type_name(type)->take_all();
}

void addThreads(CLI::App &command, int &threads) {
  addCount(command, "--threads", threads, 1, "Default: every processor that this process may use",
           kMaxThreads);
}

/// Bytes, as in 4G, 1.5GB or 512MiB.
uint64_t parseSize(const std::string &name, const std::string &word) {
  double number = 0;
  const char *end = word.data() + word.size();
  const auto [rest, error] = std::from_chars(word.data(), end, number, std::chars_format::fixed);
  std::string unit = CLI::detail::to_lower(CLI::detail::trim_copy({rest, end}));
  if (unit.ends_with('b'))
    unit.pop_back();
  const size_t power = unit.empty() ? 0 : std::string_view("kmgt").find(unit[0]) + 1;
  const bool binary = unit.size() == 2 && unit[1] == 'i';
  number *= std::pow(binary ? 1024 : 1000, power);
  if (error != std::errc() || !(unit.empty() || (power > 0 && (unit.size() == 1 || binary))) ||
      !(number >= 0 && number < 0x1p63))
    throw UsageError(
        fmt::format("{} must be a size, as in 4G, 1.5GB or 512MiB, not '{}'", name, word));
  return std::llround(number);
}

template <class Target>
CLI::Option *addSize(CLI::App &command, const std::string &name, Target &target,
                     const std::string &help) {
  const CLI::callback_t store = [name, &target](const CLI::results_t &words) {
    target = parseSize(name, words.back());
    return true;
  };
  return command.add_option(name, store, help)->type_name("SIZE");
}

void addLoading(CLI::App &command, rlx::LoadOptions &options) {
  addThreads(command, options.threads);
  for (CLI::Option *option : {
           addSize(command, "--expert-budget", options.expertBudget,
                   "Memory for experts' weights, as in 4G. Default: all that fit"),
           addCount(command, "--refresh-interval", options.refreshInterval, 1,
                    withDefault("Steps between choices of the experts to hold",
                                options.refreshInterval)),
       })
    option->group("Models with experts");
}

void addDiffusion(CLI::App &command, DiffusionFlags &flags) {
  const rlx::DiffusionOptions defaults;
  for (CLI::Option *option : {
           addCount(command, "--block-length", flags.blockLength, 1,
                    withDefault("Tokens in a block", defaults.blockLength)),
           addCount(command, "--steps", flags.steps, 1,
                    withDefault("The most steps to fill a block in", defaults.steps)),
           addReal(command, "--threshold", flags.threshold,
                   withDefault("A step fills every place with a higher confidence",
                               defaults.threshold)),
           addCount(command, "--mask-id", flags.maskId, 0,
                    withDefault("The mask token", "the model's")),
           addReal(command, "--editing-threshold", flags.editingThreshold,
                   withDefault("Replaces a token with one of a higher confidence", "no editing")),
           addCount(command, "--max-post-steps", flags.maxPostSteps, 0,
                    withDefault("The most steps to edit a full block in", defaults.maxPostSteps))
               ->needs("--editing-threshold"),
       })
    option->group("Diffusion models")->each([&flags, option](const std::string &) {
      flags.given = option->get_name();
    });
}

void addMedia(CLI::App &command, MediaFlags &flags) {
  const char *group = "Media (in the order given; each flag may be repeated)";
  for (const MediaFlag &flag : kMediaFlags)
    command.add_option(flag.name, CLI::callback_t([](const auto &) { return true; }), flag.help)
        ->type_name("FILE...")
        ->take_all()
        ->group(group);
  addCount(command, "--image-tokens", flags.imageTokens, 1,
           "Gemma 4's budget for an image: 70, 140, 280, 560 or 1120. Default: the checkpoint's")
      ->group(group);
  addReal(command, "--frame-rate", flags.frameRate,
          "Frames a second, which gives those of --video-frame their times. Default: 24")
      ->needs("--video-frame")
      ->group(group);
}

std::vector<MediaFlags::File> givenFiles(const CLI::App &command) {
  std::vector<MediaFlags::File> files;
  std::map<const CLI::Option *, size_t> taken;
  for (const CLI::Option *option : command.parse_order())
    for (const MediaFlag &flag : kMediaFlags)
      if (option->get_name() == flag.name)
        files.push_back({flag.kind, flag.isFrame, option->results().at(taken[option]++)});
  return files;
}

KindFlags givenKinds(const CLI::App &command) {
  constexpr std::string_view kForBoth[] = {
      "MODEL",  "PLAN",     "--audio", "--chunk",     "--image",  "--image-tokens", "--input",
      "--json", "--output", "--part",  "--precision", "--repeat", "--threads",      "--trace"};
  KindFlags kinds;
  for (const CLI::Option *option : command.parse_order())
    if (option->get_group() == kEncoders)
      kinds.forEncoders = option->get_name();
    else if (std::ranges::count(kForBoth, option->get_name()) == 0)
      kinds.forText = option->get_positional()
                          ? fmt::format("a prompt ('{}')", option->results()[0])
                          : option->get_name();
  return kinds;
}

void addPlan(CLI::App &command, std::string &plan) {
  addText(command, "PLAN", "", plan, "A plan from `rlxc compile`")->required();
}

void addModel(CLI::App &command, std::string &model) {
  addText(command, "MODEL", "", model, "A Hugging Face folder, a GGUF file or a hub id")
      ->required();
}

void addPlanOrModel(CLI::App &command, std::string &model, const Toolchain *toolchain) {
  if (toolchain)
    addText(command, "MODEL", "", model, "A plan, a Hugging Face folder, a GGUF file or a hub id")
        ->required();
  else
    addPlan(command, model);
}

void addPlanChoices(CLI::App &command, std::string &precision, int &context,
                    const Toolchain &toolchain) {
  addText(command, "--precision", "P", precision, "Default: the checkpoint's own weight values")
      ->check(CLI::IsMember(toolchain.precisions));
  addCount(command, "--context", context, 1,
           "The most tokens in a text. Default: the model's limit");
}

void addSampling(CLI::App &command, SamplingFlags &flags) {
  auto addBias = [&flags](const std::string &word) {
    const size_t equals = word.find('=');
    rlx::Token token = 0;
    if (equals == std::string::npos || !parseNumber(word.substr(0, equals), token) ||
        !parseNumber(word.substr(equals + 1), flags.logitBias[token]))
      throw UsageError(fmt::format("--logit-bias must be ID=X, as in 13=-2.5, not '{}'", word));
  };
  for (CLI::Option *option : {
           addReal(command, "--temperature", flags.temperature, "Divides the logits; 0 is greedy"),
           addCount(command, "--top-k", flags.topK, 0, "Keeps the N best tokens; 0 keeps all"),
           addReal(command, "--top-p", flags.topP, "Keeps the best tokens up to this probability"),
           addReal(command, "--min-p", flags.minP, "Drops tokens under X times the best's chance"),
           addReal(command, "--repetition-penalty", flags.repetitionPenalty,
                   "Weakens tokens of the prompt and reply by this factor; 1 is off"),
           addReal(command, "--presence-penalty", flags.presencePenalty,
                   "Is taken from the logits of tokens in the reply"),
           addReal(command, "--frequency-penalty", flags.frequencyPenalty,
                   "The same, for each time that they appear"),
           addRepeated(command, "--logit-bias", "ID=X", addBias,
                       "Adds X to a token's logit, where -inf bans it"),
           addCount<uint64_t>(command, "--seed", flags.seed, 0, "Makes sampling repeatable"),
       })
    option->group("Sampling (the checkpoint gives the defaults)");
}

void addCompile(CLI::App &app, CompileArguments &arguments, const Toolchain &toolchain) {
  CLI::App &command = *app.add_subcommand("compile", "Compile a model to a plan");
  addModel(command, arguments.model);
  addText(command, "-o,--output", "FILE", arguments.output, "Where to write the plan");
  addPlanChoices(command, arguments.precision, arguments.context, toolchain);
  addText(command, "--target", "T", arguments.target,
          "host (the default), x86-64-v2, x86-64-v3, x86-64-v4, aarch64, an LLVM processor name, "
          "or a comma list");
  addText(command, "--part", "PART", arguments.part,
          "Compile and download only the language model, or only one tower")
      ->check(CLI::IsMember(toolchain.parts));
  addText(
      command, "--weights", "FILE", arguments.weights,
      "For a MODEL that is a graph as text: safetensors, or a checkpoint's folder or GGUF file");
  addText(command, "--emit", "STAGE", arguments.emit,
          "Write this stage as text instead, to standard output if there is no -o")
      ->check(CLI::IsMember(toolchain.stages));
  addThreads(command, arguments.threads);
  command.footer("Example: rlxc compile HuggingFaceTB/SmolLM2-135M-Instruct -o smollm2.rlx");
  command.callback([&] { toolchain.compile(arguments); });
}

void addRun(CLI::App &app, RunArguments &arguments, const Toolchain *toolchain) {
  CLI::App &command = *app.add_subcommand("run", "Answer a prompt, chat, or encode files");
  addPlanOrModel(command, arguments.model, toolchain);
  addText(command, "PROMPT", "", arguments.prompt,
          "Without it: what is piped in, or on a terminal a chat");
  CLI::Option *raw =
      command.add_flag("--raw", arguments.raw, "Continue the prompt, with no chat template");
  addText(command, "--system", "TEXT", arguments.system, "A system message")->excludes(raw);
  command.add_flag("--think", arguments.think, "Let the model think first, on standard error")
      ->excludes(raw);
  addCount(command, "--max-tokens", arguments.maxTokens, 0,
           "The longest reply. Default: until the model stops or the context is full");
  auto addStop = [&arguments](const std::string &text) {
    if (text.empty())
      throw UsageError("--stop must not be empty");
    arguments.stopStrings.push_back(text);
  };
  addRepeated(command, "--stop", "TEXT", addStop, "End the reply before this text");
  command
      .add_option("--json-schema", arguments.jsonSchemaFile,
                  "Reply with JSON that is valid under this schema")
      ->type_name("FILE");
  command.add_flag("--no-speculation", arguments.noSpeculation,
                   "Take one token a step, even where text repeats. The reply is the same");
  command.add_flag("--stats", arguments.stats, "Report token counts and speeds after a reply");
  addMedia(command, arguments.media);
  CLI::Option *output = addText(command, "-o,--output", "FILE", arguments.output,
                                "Save the features as safetensors, instead of printing them");
  for (CLI::Option *option : {
           output,
           addCount(command, "--top", arguments.top, 1,
                    "A classifier's labels to print. Default: 5")
               ->excludes(output),
           command
               .add_flag("--json", arguments.json, "Print labels as a line of JSON for each file")
               ->excludes(output),
       })
    option->group(kEncoders);
  addLoading(command, arguments.load);
  addDiffusion(command, arguments.diffusion);
  if (toolchain) {
    addPlanChoices(command, arguments.precision, arguments.context, *toolchain);
    command.footer("A folder, GGUF file or hub id is compiled once, into ~/.cache/rlxc.");
  }
  addSampling(command, arguments.sampling);
  command.callback([&arguments, &command, toolchain] {
    arguments.media.files = givenFiles(command);
    arguments.kinds = givenKinds(command);
    runCommand(arguments, toolchain);
  });
}

void addServe(CLI::App &app, ServeArguments &arguments, const Toolchain *toolchain) {
  CLI::App &command = *app.add_subcommand("serve", "Serve OpenAI's API and a chat page");
  server::HttpOptions &http = arguments.http;
  server::Guard &guard = arguments.options.guard;
  rlx::Scheduler::Limits &limits = arguments.options.limits;
  auto appendTo = [](std::vector<std::string> &list) {
    return [&list](const std::string &word) { list.push_back(word); };
  };
  addPlanOrModel(command, arguments.source.model, toolchain);
  addText(command, "--host", "HOST", http.host, withDefault("The address to listen on", http.host));
  addCount(command, "--port", http.port, 0, withDefault("0 takes a free one", http.port), 65535);
  addText(command, "--name", "NAME", arguments.options.name,
          "The model's name in the API. Requests for other names are then refused");
  command.add_flag("--log", arguments.logs, "Print each response's status, path and time");
  command.add_flag("--no-speculation", arguments.source.noSpeculation,
                   "Take one token a step, even where text repeats. Replies are the same");
  CLI::Option *key = addText(command, "--api-key", "KEY", arguments.apiKey,
                             "The key that clients must send. Default: RLX_API_KEY, or none");
  for (CLI::Option *option : {
           key,
           addText(command, "--api-key-file", "FILE", arguments.apiKeyFile,
                   "The same from a file, which other users cannot see as they can a flag")
               ->excludes(key),
           addRepeated(command, "--allow-host", "NAME", appendTo(guard.hosts),
                       "A name that clients reach the server by"),
           addRepeated(command, "--allow-origin", "URL", appendTo(guard.origins),
                       "A site whose pages may use it, as in https://example.com"),
       })
    option->group("Access");
  for (CLI::Option *option : {
           addCount(command, "--slots", limits.slots, 1,
                    withDefault("Replies that run at once", limits.slots), kMaxBatch),
           addCount(command, "--queue", limits.queue, 0,
                    withDefault("Replies that wait", limits.queue)),
           addSize(command, "--cache", limits.cacheBytes,
                   withDefault("Memory for earlier prompts", rlx::formatBytes(limits.cacheBytes))),
           addSize(command, "--max-body", http.maxBodyBytes,
                   withDefault("The largest request", rlx::formatBytes(http.maxBodyBytes))),
           addCount(command, "--max-connections", http.maxConnections, 1,
                    withDefault("Connections open at once", http.maxConnections)),
           addCount(command, "--timeout", http.timeout, 1,
                    withDefault("Seconds to wait for a client that is slow or idle", http.timeout)),
       })
    option->group("Limits");
  addLoading(command, arguments.source.load);
  if (toolchain)
    addPlanChoices(command, arguments.source.precision, arguments.source.context, *toolchain);
  command.callback([&arguments, toolchain] { serveCommand(arguments, toolchain); });
}

void addEval(CLI::App &app, EvalArguments &arguments) {
  CLI::App &command = *app.add_subcommand("eval", "Run tensors through a plan, with no tokenizer");
  addPlan(command, arguments.plan);
  addText(command, "-i,--input", "FILE", arguments.input,
          "Safetensors with input_ids, I32 or I64 [T], an encoder's pixel_values, or a network's "
          "inputs");
  addText(command, "-o,--output", "FILE", arguments.output,
          "Safetensors to write, with logits, F32 [T, vocabulary], an encoder's features, or a "
          "network's output")
      ->required();
  addCount(command, "--chunk", arguments.chunk, 1,
           "Feed at most N tokens at a time, or one whole image");
  addCount(command, "--generate", arguments.generate, 0,
           "Write tokens, I32 [N], instead: greedy, and not stopping at the end of text");
  addMedia(command, arguments.media);
  addLoading(command, arguments.load);
  addDiffusion(command, arguments.diffusion);
  command.callback([&] {
    arguments.media.files = givenFiles(command);
    arguments.kinds = givenKinds(command);
    evalCommand(arguments);
  });
}

void addTokenize(CLI::App &app, TokenizeArguments &arguments, const Toolchain *toolchain) {
  CLI::App &command = *app.add_subcommand("tokenize", "Print the token ids of a text or a chat");
  addPlanOrModel(command, arguments.model, toolchain);
  CLI::Option *file = addText(command, "--file", "FILE", arguments.file,
                              "Text, taken byte for byte; - is standard input");
  CLI::Option *chat =
      addText(command, "--chat", "FILE", arguments.chat,
              R"(JSON: {"messages": [...], "tools": [...], "chat_template_kwargs": {...}})")
          ->excludes(file);
  command.add_flag("--render", arguments.render, "Print the chat template's text instead")
      ->needs(chat);
  command.callback([&arguments, toolchain] { tokenizeCommand(arguments, toolchain); });
}

void addWorkload(CLI::App &command, Workload &workload, std::string_view repeatHelp) {
  auto addWithDefault = [&](const char *name, int &value, int least, std::string_view help) {
    addCount(command, name, value, least, withDefault(help, value));
  };
  addWithDefault("--prefill", workload.prefill, 0, "Tokens in the prompt, or 0 to skip it");
  addWithDefault("--decode", workload.decode, 0, "Tokens to decode, or 0 to skip it");
  addWithDefault("--depth", workload.depth, 0, "Tokens in the cache before decoding");
  addWithDefault("--repeat", workload.repeat, 1, repeatHelp);
  addText(command, "--part", "PART", workload.part, "Measure this tower of a language model")
      ->check(CLI::IsMember({"vision", "audio"}));
  addCount(command, "--batch", workload.batch, 1, "Images or sounds in a run. Default: 1",
           kMaxBatch)
      ->group(kEncoders);
}

void addBench(CLI::App &app, BenchArguments &arguments) {
  CLI::App &command = *app.add_subcommand("bench", "Measure a plan's speed");
  addPlan(command, arguments.plan);
  addWorkload(command, arguments.workload, "Runs to average, after one to warm up");
  command.add_flag("--json", arguments.json, "Print one JSON object");
  addLoading(command, arguments.load);
  addDiffusion(command, arguments.diffusion);
  addSampling(command, arguments.sampling);
  command.callback([&] {
    arguments.kinds = givenKinds(command);
    benchCommand(arguments);
  });
}

void addProfile(CLI::App &app, ProfileArguments &arguments) {
  CLI::App &command =
      *app.add_subcommand("profile", "Time each kernel, against this machine's limits");
  addPlan(command, arguments.plan);
  addWorkload(command, arguments.workload, "Runs, of which the fastest is shown");
  addText(command, "--trace", "FILE", arguments.trace, "Also write a JSON trace for Perfetto");
  command.add_flag("--json", arguments.json, "Print one JSON object");
  addLoading(command, arguments.load);
  addDiffusion(command, arguments.diffusion);
  command.callback([&] {
    arguments.kinds = givenKinds(command);
    profileCommand(arguments);
  });
}

void addVerify(CLI::App &app, VerifyArguments &arguments, const Toolchain &toolchain) {
  CLI::App &command = *app.add_subcommand("verify", "Compare a plan with its model in f32");
  addPlan(command, arguments.plan);
  addModel(command, arguments.model);
  addText(command, "--text", "FILE", arguments.text,
          "What to compare on; - is standard input. Default: a short built-in text");
  addCount(command, "--tokens", arguments.tokens, 3, "Use only the text's first N tokens");
  addCount(command, "--window", arguments.window, 3,
           "Start from an empty cache every N tokens. Default: 512");
  command.add_flag("--second-half", arguments.secondHalf,
                   "Score only the second half of each whole window, as llama-perplexity does");
  command.add_flag("--json", arguments.json, "Print one JSON object");
  addLoading(command, arguments.load);
  addDiffusion(command, arguments.diffusion);
  command.callback([&] { toolchain.verify(arguments); });
}

void addInspect(CLI::App &app, InspectArguments &arguments) {
  CLI::App &command = *app.add_subcommand("inspect", "Describe a plan, without running its code");
  addPlan(command, arguments.plan);
  command.add_flag("--json", arguments.json, "Print one JSON object");
  command.add_flag("--check", arguments.check, "Also compare the weights with their checksums");
  command.callback([&] { inspectCommand(arguments); });
}

/// Returns the exit status, unless it throws.
int parseAndRun(int argc, char **argv, const Toolchain *toolchain) {
  const std::string name = toolchain ? "rlxc" : "rlx";
  CLI::App app(toolchain ? "Compiles language and vision models ahead of time, and runs them."
                         : "Runs the plans that rlxc compiles.",
               name);
  app.set_version_flag("--version", name + " " RLXC_VERSION);
  app.require_subcommand(1);

  CompileArguments compile;
  RunArguments run;
  ServeArguments serve;
  EvalArguments eval;
  TokenizeArguments tokenize;
  BenchArguments bench;
  ProfileArguments profile;
  VerifyArguments verify;
  InspectArguments inspect;
  if (toolchain)
    addCompile(app, compile, *toolchain);
  addRun(app, run, toolchain);
  addServe(app, serve, toolchain);
  addEval(app, eval);
  addTokenize(app, tokenize, toolchain);
  addBench(app, bench);
  addProfile(app, profile);
  if (toolchain)
    addVerify(app, verify, *toolchain);
  addInspect(app, inspect);
  // Set last, as commands would inherit it.
  app.footer(fmt::format("`{} COMMAND --help` lists a command's options.", name));

  if (argc < 2) {
    printStatus(app.help());
    return 2;
  }
  try {
    std::vector<std::string> words = repeatMediaFlags({argv + 1, argv + argc});
    std::ranges::reverse(words); // As CLI11 takes them.
    app.parse(words);
  } catch (const CLI::CallForHelp &) {
    print(app.help());
  } catch (const CLI::CallForVersion &) {
    print(app.version() + '\n');
  } catch (const CLI::ParseError &error) {
    const std::string_view first = argv[1];
    if (!app.get_subcommands().empty())
      throw UsageError(fmt::format("{}. See `{} {} --help`.", error.what(), name,
                                   app.get_subcommands().front()->get_name()));
    if (first == "compile" || first == "verify")
      throw UsageError(fmt::format("rlx only runs plans. Use `rlxc {}`.", first));
    throw UsageError(fmt::format("'{}' is not a command. See `{} --help`.", first, name));
  }
  return 0;
}

} // namespace

int runCommandLine(int argc, char **argv, const Toolchain *toolchain) {
  handleFileSignals();
  try {
    return parseAndRun(argc, argv, toolchain);
  } catch (const OutputClosed &) {
    return 0;
  } catch (const std::bad_alloc &) {
    note("error: out of memory");
    return 1;
  } catch (const std::exception &error) {
    note(fmt::format("error: {}", error.what()));
    return dynamic_cast<const UsageError *>(&error) ? 2 : 1;
  }
}

} // namespace rlxc::cli
