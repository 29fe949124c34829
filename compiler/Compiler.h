#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace rlxc {

namespace models {
class Scope;
struct Output;
} // namespace models

struct CompileOptions {
  /// One of precisionNames(). Empty keeps the checkpoint's own weight values.
  std::string precision;
  /// A comma list of CPU targets puts a variant for each in the plan.
  std::string target = "host";
  /// The most tokens in a sequence. 0 takes the model's own limit.
  int context = 0;
  /// One of partNames(): "vision" or "audio" compiles that tower alone, and "text" the language
  /// model without its towers. Empty compiles all of them into one plan.
  std::string part;
  /// For a graph of your own: a safetensors file, or a checkpoint's folder or GGUF file, which also
  /// brings its tokenizer and preprocessing.
  std::filesystem::path weights;
  /// 0 takes every processor that this process may use.
  int threads = 0;
  /// Told how many bytes of weights have been written. One thread calls it at a time.
  std::function<void(uint64_t done, uint64_t total)> progress;
};

std::vector<std::string> precisionNames();

std::vector<std::string> partNames();

/// Whether compiling `part` of a checkpoint may read the tensor of that name.
bool partReads(std::string_view part, std::string_view tensor);

/// The stages that emitStage can stop after, in order: "hir", each pass, "fused", "llvm", "asm".
std::vector<std::string> stageNames();

/// Fails if a folder's config.json alone shows that `part` of it cannot be compiled.
void checkConfig(const std::filesystem::path &folder, const std::string &part);

/// Whether `model` stands for a graph as text: its name ends in .mlir, or it comes with weights.
bool isGraphText(const std::filesystem::path &model, const CompileOptions &options);

/// Compiles the checkpoint or the graph at `model`. On failure it throws rlx::Error, and `plan` is
/// untouched.
void compile(const std::filesystem::path &model, const std::filesystem::path &plan,
             const CompileOptions &options = {});

/// Builds a model with models/Blocks.h, from the root of the weights' tree of names.
using Definition = std::function<models::Output(const models::Scope &root)>;

/// The same for a model that is defined in C++.
void compile(const Definition &define, const std::filesystem::path &plan,
             const CompileOptions &options = {});

/// The model as text, as it stands after `stage`.
std::string emitStage(const std::filesystem::path &model, std::string_view stage,
                      const CompileOptions &options = {});

/// Names this processor and its features. Plans for "host" are alike where this is equal.
std::string hostDescription();

} // namespace rlxc
