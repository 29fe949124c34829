#include "compiler/import/CheckpointFiles.h"
#include "runtime/support/Fail.h"
#include "runtime/support/File.h"
#include "tools/cli/Console.h"
#include "tools/cli/Models.h"
#include "tools/cli/Paths.h"

namespace fs = std::filesystem;

namespace rlxc::cli {

void compileCommand(const CompileArguments &arguments) {
  const bool toStandardOutput =
      arguments.output.empty() || arguments.output == "-" || arguments.output == "/dev/stdout";
  if (toStandardOutput && arguments.emit.empty())
    throw UsageError("compile needs a file for the plan: -o PLAN");
  const CompileOptions options{.precision = arguments.precision,
                               .target = arguments.target,
                               .context = arguments.context,
                               .part = arguments.part,
                               .weights = arguments.weights,
                               .threads = arguments.threads};

  const bool isGraph = isGraphText(arguments.model, options);
  const fs::path checkpoint = isGraph
                                  ? fs::path(arguments.model)
                                  : fetchModel(arguments.model, /*withWeights=*/true, options.part);
  if (toStandardOutput) {
    print(emitStage(checkpoint, arguments.emit, options));
    return;
  }
  checkKeepsInputs(arguments.output, {checkpoint});
  checkKeepsInputs(arguments.output, checkpointFiles(isGraph ? options.weights : checkpoint));
  if (!arguments.emit.empty()) {
    rlx::AtomicFile file(arguments.output);
    const std::string text = emitStage(checkpoint, arguments.emit, options);
    file.writeAt(0, std::as_bytes(std::span(text)));
    file.commit();
    return;
  }

  const auto start = std::chrono::steady_clock::now();
  compileWithProgress(checkpoint, arguments.output, options);
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  note(fmt::format("Wrote {} ({}) in {:.1f} s", arguments.output,
                   rlx::formatBytes(fs::file_size(arguments.output)), elapsed.count()));
}

} // namespace rlxc::cli
