// The whole pipeline: import, build the model, run the passes, generate code, write the plan.

#include "compiler/Compiler.h"

#include "compiler/codegen/cpu/Backend.h"
#include "compiler/graph/Graph.h"
#include "compiler/import/Checkpoint.h"
#include "compiler/import/TextAssets.h"
#include "compiler/import/audio/AudioAssets.h"
#include "compiler/import/image/ImageAssets.h"
#include "compiler/plan/PlanWriter.h"
#include "models/Models.h"
#include "passes/Pipeline.h"
#include "runtime/core/Host.h"
#include "runtime/core/PlanFormat.h"
#include "runtime/image/ImageSettings.h"
#include "runtime/support/Fail.h"
#include "runtime/support/Json.h"

#include "mlir/IR/Verifier.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassManager.h"
#include "llvm/ADT/StringExtras.h"

#include <set>

namespace fs = std::filesystem;

namespace rlxc {
namespace {

std::optional<hir::Encoding> parsePrecision(const std::string &name) {
  if (!name.empty() && !llvm::is_contained(precisionNames(), name))
    rlx::fail("unknown precision '{}'. Use one of: {}", name, llvm::join(precisionNames(), ", "));
  return hir::symbolizeEncoding(name);
}

Checkpoint openPart(const fs::path &path, const std::string &part) {
  if (!part.empty() && !llvm::is_contained(partNames(), part))
    rlx::fail("unknown part '{}'. Use one of: {}", part, llvm::join(partNames(), ", "));
  Checkpoint checkpoint = Checkpoint::open(path, std::bind_front(partReads, part));
  if (!part.empty() && part != "text" && findGguf(path))
    rlx::fail(
        "{} is a GGUF model, which has no {} part. Give the model's Hugging Face folder or hub id.",
        path.string(), part);
  return checkpoint;
}

Checkpoint openWeights(const CompileOptions &options) {
  if (!options.part.empty())
    rlx::fail("a graph is compiled whole, so it takes no --part");
  if (options.weights.empty())
    return {};
  std::error_code ignored;
  if (fs::is_directory(options.weights, ignored) || options.weights.extension() == ".gguf")
    return Checkpoint::open(options.weights);
  return Checkpoint::ofTensors(options.weights);
}

std::optional<models::TensorInfo> describe(const Checkpoint &checkpoint, std::string_view name) {
  const auto found = checkpoint.tensors().find(name);
  if (found == checkpoint.tensors().end())
    return std::nullopt;
  const StoredTensor &tensor = found->second;
  const auto stored = hir::symbolizeEncoding(llvm::StringRef(tensor.type).lower());
  if (!stored)
    rlx::fail("tensor {} has the type {}, but weights must be F32, F16 or BF16", name, tensor.type);
  return models::TensorInfo{tensor.shape, *stored};
}

std::optional<models::ImageSize> fixedImageSize(const Assets &assets) {
  const auto found = assets.find(rlx::kImageSettingsAsset);
  if (found == assets.end())
    return std::nullopt;
  const auto size = rlx::ImageSettings::unpack(found->second, "the checkpoint").fixedSize();
  return size ? std::optional(models::ImageSize{size->height, size->width}) : std::nullopt;
}

/// A model and its towers on their way through the passes.
class Compilation {
public:
  Compilation(const fs::path &path, const CompileOptions &options)
      : precision_(parsePrecision(options.precision)),
        machines_(cpu::Machine::list(options.target)),
        checkpoint_(isGraphText(path, options) ? openWeights(options)
                                               : openPart(path, options.part)) {
    if (isGraphText(path, options))
      adopt(graph::read(mlir_, path), path.string(), options);
    else
      buildParts(path, options);
  }

  Compilation(const Definition &define, const CompileOptions &options)
      : precision_(parsePrecision(options.precision)),
        machines_(cpu::Machine::list(options.target)), checkpoint_(openWeights(options)) {
    models::Graph built(mlir_, lookup_, "the model");
    const models::Output output = define(models::Scope(built));
    if (!output.result.ir || !hir::isRowTensor(output.result.ir.getType()))
      rlx::fail("the model's result must be a tensor over rows");
    adopt({built.finish(output.result), "custom", output.interface}, "the model", options);
  }

  /// Stops after the pass named `last`, if there is one.
  void runPasses(llvm::StringRef last = {}) {
    graph::joinInputs(models_.front());
    for (const models::Model &model : models_) {
      mlir::PassManager manager(&mlir_);
      for (std::unique_ptr<mlir::Pass> &pass : passes::createPipeline(precisionOf(model))) {
        const bool isLast = pass->getArgument() == last;
        manager.addPass(std::move(pass));
        if (isLast)
          break;
      }
      graph::diagnose(mlir_, "internal error: the model's graph is not valid", [&] {
        return mlir::failed(mlir::verify(*model.module)) ? mlir::failure()
                                                         : manager.run(*model.module);
      });
    }
  }

  std::string text() { return graph::print(models_.front()); }

  std::string code(cpu::CodeForm form) {
    if (machines_.size() > 1)
      rlx::fail("code can be shown for only one target at a time");
    cpu::Target target(machines_.front());
    const models::Model &model = models_.front();
    return cpu::generateCode(*model.module, model.interface, target, form).bytes;
  }

  PlanContents contents() {
    PlanContents contents{
        .architecture = models_.front().architecture,
        .machines = machines_,
        .weights = {reader(&StoredTensor::readNumbers), reader(&StoredTensor::readBlocks)},
        .assets = mediaAssets_};
    if (!models_.front().interface.encoder && checkpoint_.hasConfig())
      contents.assets.merge(readTextAssets(checkpoint_.path()));
    for (const models::Model &model : models_)
      contents.graphs.push_back({*model.module, model.interface, encodingsUsed(model)});
    for (const auto &[graph, tower] : llvm::zip(llvm::drop_begin(contents.graphs), towers_))
      graph.part = tower;
    return contents;
  }

  const Checkpoint &checkpoint() const { return checkpoint_; }

private:
  void buildParts(const fs::path &path, const CompileOptions &options) {
    const std::string &part = options.part;
    for (const auto &[name, tensor] : checkpoint_.tensors())
      if (part.empty() && !models::towerOf(name).empty())
        towers_.insert(models::towerOf(name));
    std::erase_if(towers_, [&](std::string_view tower) {
      return !models::hasTower(checkpoint_.config(), tower);
    });
    // An encoder is not told from a language model until it is built, and it needs the settings.
    if (part == "vision" || (part.empty() && has("vision")))
      forTowers([&] { mediaAssets_ = readImageAssets(path); });
    build(part == "text" ? "" : part);
    const bool isText = !models_.front().interface.encoder;
    if (part == "text" && !isText)
      rlx::fail("{} compiles only as an encoder, so it has no text part", path.string());
    limitContext(path.string(), options);

    forTowers([&] {
      if (part == "audio" || !towers_.empty())
        mediaAssets_.merge(readAudioAssets(path));
      for (const std::string_view tower : towers_)
        build(tower);
    });
  }

  /// Takes a user's own graph.
  void adopt(models::Model model, const std::string &name, const CompileOptions &options) {
    graph::check(model, name, lookup_, checkpoint_.path().string());
    const hir::Interface &interface = models_.emplace_back(std::move(model)).interface;
    if (checkpoint_.hasConfig() && interface.encoder && interface.inputs.empty())
      mediaAssets_ = interface.encoder->patch > 0 ? readImageAssets(checkpoint_.path())
                                                  : readAudioAssets(checkpoint_.path());
    limitContext(name, options);
  }

  void limitContext(const std::string &name, const CompileOptions &options) {
    hir::Interface &interface = models_.front().interface;
    const int64_t limit = std::min(interface.context, rlx::format::kMaxContext);
    if (options.context != 0 && interface.encoder)
      rlx::fail("{} is an encoder, which has no context to set", name);
    if (options.context < 0 || options.context > limit)
      rlx::fail("a context of {} is out of range: this model's limit is {} tokens", options.context,
                limit);
    interface.context = options.context == 0 ? limit : options.context;
  }

  bool has(std::string_view part) const {
    return std::ranges::any_of(checkpoint_.tensors(),
                               [&](const auto &entry) { return partReads(part, entry.first); });
  }

  /// Tells the way round a failure in what a language model can do without.
  void forTowers(llvm::function_ref<void()> work) const {
    try {
      work();
    } catch (const rlx::Error &error) {
      if (towers_.empty())
        throw;
      rlx::fail("{}\nTo use the language model without its towers, make a plan with: "
                "rlxc compile MODEL --part text -o PLAN",
                error.what());
    }
  }

  void build(std::string_view part) {
    try {
      models_.push_back(models::buildModel(mlir_, checkpoint_.config(), lookup_,
                                           {part, fixedImageSize(mediaAssets_)}));
    } catch (const rlx::Error &error) {
      rlx::fail("{}: {}", checkpoint_.path().string(), error.what());
    }
  }

  template <class Element>
  WeightSource::Reader<Element> reader(void (StoredTensor::*read)(int64_t, std::span<Element>)
                                           const) const {
    return [this, read](std::string_view name, int64_t first, std::span<Element> out) {
      (checkpoint_.tensors().find(name)->second.*read)(first, out);
    };
  }

  /// A tower is bound by arithmetic, so 4 bits would lose accuracy and gain little.
  std::optional<hir::Encoding> precisionOf(const models::Model &model) const {
    const bool isTower = &model != &models_.front();
    return isTower && precision_ == hir::Encoding::Q4 ? hir::Encoding::Q8 : precision_;
  }

  /// Leaves out routers, which are always f32.
  std::string encodingsUsed(const models::Model &model) const {
    if (const std::optional<hir::Encoding> precision = precisionOf(model))
      return hir::stringifyEncoding(*precision).str();
    std::set<llvm::StringRef> names;
    model.module.get().walk([&](hir::EncodeOp encode) {
      const hir::Encoding encoding = *hir::encodingOf(encode.getType());
      if (hir::isConstant(encode) &&
          mlir::isa<hir::WeightOp, hir::StackOp>(encode.getInput().getDefiningOp()) &&
          encoding == hir::storedEncoding(encode.getInput()))
        names.insert(hir::stringifyEncoding(encoding));
    });
    return names.empty() ? "f32" : llvm::join(names, "+");
  }

  const std::optional<hir::Encoding> precision_;
  const std::vector<cpu::Machine> machines_;
  const Checkpoint checkpoint_;
  const models::TensorLookup lookup_ = [this](std::string_view name) {
    return describe(checkpoint_, name);
  };
  Assets mediaAssets_;
  mlir::MLIRContext mlir_{mlir::MLIRContext::Threading::DISABLED};
  /// The model itself, and then one for each of `towers_`.
  std::vector<models::Model> models_;
  std::set<std::string_view> towers_;
};

void finish(Compilation &compilation, const fs::path &plan, const CompileOptions &options) {
  compilation.runPasses();
  auto afterPiece = [&](uint64_t done, uint64_t total) {
    compilation.checkpoint().releasePages(); // So that memory does not grow with the model.
    if (options.progress)
      options.progress(done, total);
  };
  writePlan(compilation.contents(), plan,
            options.threads > 0 ? options.threads : rlx::usableProcessors(), afterPiece);
}

} // namespace

std::vector<std::string> precisionNames() { return {"f32", "bf16", "q8", "q4"}; }

std::vector<std::string> partNames() { return {"text", "vision", "audio"}; }

bool partReads(std::string_view part, std::string_view tensor) {
  if (const std::string_view tower = models::towerOf(tensor); !tower.empty())
    return part.empty() || part == tower;
  // The tensors of an encoder that is a model of its own have many names, but none of these.
  const bool isText = llvm::is_contained({"model", "language_model", "lm_head", "text_model"},
                                         tensor.substr(0, tensor.find('.')));
  return part != "audio" && (part != "vision" || !isText);
}

std::vector<std::string> stageNames() {
  std::vector<std::string> names = {"hir"};
  for (const std::unique_ptr<mlir::Pass> &pass : passes::createPipeline({}))
    names.push_back(pass->getArgument().str());
  names.insert(names.end(), {"fused", "llvm", "asm"});
  return names;
}

void checkConfig(const fs::path &folder, const std::string &part) {
  struct NeedsWeights {};
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  try {
    models::buildModel(
        context, rlx::readJsonObject(folder / "config.json"),
        [](std::string_view) -> std::optional<models::TensorInfo> { throw NeedsWeights(); },
        {part == "text" ? std::string_view() : part, {}});
  } catch (const NeedsWeights &) {
    return;
  }
}

bool isGraphText(const fs::path &model, const CompileOptions &options) {
  return model.extension() == ".mlir" || !options.weights.empty();
}

void compile(const fs::path &model, const fs::path &plan, const CompileOptions &options) {
  Compilation compilation(model, options);
  finish(compilation, plan, options);
}

void compile(const Definition &define, const fs::path &plan, const CompileOptions &options) {
  Compilation compilation(define, options);
  finish(compilation, plan, options);
}

std::string emitStage(const fs::path &model, std::string_view stage,
                      const CompileOptions &options) {
  if (!llvm::is_contained(stageNames(), stage))
    rlx::fail("unknown stage '{}'. Use one of: {}", stage, llvm::join(stageNames(), ", "));
  Compilation compilation(model, options);
  if (stage != "hir")
    compilation.runPasses(stage);
  if (stage == "llvm" || stage == "asm")
    return compilation.code(stage == "llvm" ? cpu::CodeForm::Llvm : cpu::CodeForm::Assembly);
  return compilation.text();
}

std::string hostDescription() {
  const cpu::Machine host = cpu::Machine::named("host");
  return host.name + " " + llvm::join(host.features, ",");
}

} // namespace rlxc
