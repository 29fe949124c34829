#include "tools/cli/Models.h"

#include "compiler/import/TextAssets.h"
#include "compiler/import/hub/Hub.h"
#include "tools/cli/Console.h"

namespace fs = std::filesystem;

namespace rlxc::cli {

fs::path fetchModel(const std::string &model, bool withWeights, const std::string &part) {
  Progress progress;
  auto show = [&](const std::string &file, uint64_t done, uint64_t total) {
    progress.update("Downloading " + file, done, total);
  };
  return locateModel(model, {.weights = withWeights,
                             .needs = std::bind_front(partReads, part),
                             .check = [&](const fs::path &folder) { checkConfig(folder, part); },
                             .progress = show,
                             .note = [](const std::string &text) { note("note: " + text); }});
}

void compileWithProgress(const fs::path &checkpoint, const fs::path &plan, CompileOptions options) {
  Progress progress;
  options.progress = [&](uint64_t done, uint64_t total) {
    progress.update("Packing weights", done, total);
  };
  compile(checkpoint, plan, options);
}

rlx::TextCodec readCodec(const std::string &model) {
  return {readTextAssets(fetchModel(model, /*withWeights=*/false)), model};
}

} // namespace rlxc::cli
