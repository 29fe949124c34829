#pragma once

#include "rlx/Diffusion.h"
#include "rlx/Model.h"

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace rlxc::cli {

/// A wrong command line, as opposed to a failure in doing what it asks.
class UsageError : public rlx::Error {
public:
  using Error::Error;
};

/// The sampling options that the user gave.
struct SamplingFlags {
  std::map<rlx::Token, float> logitBias;
  std::optional<float> repetitionPenalty;
  std::optional<float> presencePenalty;
  std::optional<float> frequencyPenalty;
  std::optional<float> temperature;
  std::optional<int> topK;
  std::optional<float> topP;
  std::optional<float> minP;
  std::optional<uint64_t> seed;

  /// `defaults`, with what the user gave in place. A value out of range is a UsageError.
  rlx::SamplingOptions over(rlx::SamplingOptions defaults) const;
};

/// The diffusion options that the user gave.
struct DiffusionFlags {
  std::optional<int> blockLength;
  std::optional<int> steps;
  std::optional<float> threshold;
  std::optional<rlx::Token> maskId;
  std::optional<float> editingThreshold;
  std::optional<int> maxPostSteps;
  /// The name of one of those flags, if there was any.
  std::string given;

  /// The defaults, with what the user gave in place. A value out of range is a UsageError.
  rlx::DiffusionOptions options() const;
  /// The same for a diffusion model. Another gets nothing, and any flag is then a UsageError.
  std::optional<rlx::DiffusionOptions> optionsFor(const rlx::Plan &plan) const;
  /// From those options, or else 1.
  size_t blockLengthFor(const rlx::Plan &plan) const;
};

/// The media that the user gave.
struct MediaFlags {
  struct File {
    rlx::MediaKind kind;
    /// Whether it is a picture that is one frame of a video.
    bool isFrame;
    std::string path;
  };

  /// In the order of the command line.
  std::vector<File> files;
  std::optional<int> imageTokens;
  std::optional<float> frameRate;
};

/// A flag that the user gave which is only for language models, and one only for encoders.
struct KindFlags {
  std::string forText;
  std::string forEncoders;

  /// One that does not suit the plan is a UsageError.
  void check(const rlx::Plan &plan) const;
};

struct CompileArguments {
  std::string model;
  std::string output;
  std::string precision;
  std::string target = "host";
  int context = 0;
  std::string part;
  std::string weights;
  std::string emit;
  int threads = 0;
};

struct RunArguments {
  std::string model;
  std::optional<std::string> prompt;
  bool raw = false;
  std::optional<std::string> system;
  bool think = false;
  MediaFlags media;
  std::optional<int> maxTokens;
  std::vector<std::string> stopStrings;
  std::optional<std::string> jsonSchemaFile;
  SamplingFlags sampling;
  bool noSpeculation = false;
  bool stats = false;
  DiffusionFlags diffusion;
  rlx::LoadOptions load;
  /// What to do with an encoder's results.
  std::optional<std::string> output;
  std::optional<int> top;
  bool json = false;
  KindFlags kinds;
  /// How to compile a model that is not yet a plan.
  std::string precision;
  int context = 0;
};

struct EvalArguments {
  std::string plan;
  std::optional<std::string> input;
  std::string output;
  std::optional<int> chunk;
  std::optional<int> generate;
  MediaFlags media;
  KindFlags kinds;
  DiffusionFlags diffusion;
  rlx::LoadOptions load;
};

struct TokenizeArguments {
  std::string model;
  std::optional<std::string> file;
  std::optional<std::string> chat;
  bool render = false;
};

/// What a measurement feeds, and how often.
struct Workload {
  int prefill = 512;
  int decode = 64;
  int depth = 0;
  int repeat = 5;
  /// For an encoder, which may be the tower of this name.
  int batch = 1;
  std::string part;
};

struct BenchArguments {
  std::string plan;
  Workload workload;
  KindFlags kinds;
  SamplingFlags sampling;
  bool json = false;
  DiffusionFlags diffusion;
  rlx::LoadOptions load;
};

struct ProfileArguments {
  std::string plan;
  Workload workload{.decode = 32, .repeat = 3};
  KindFlags kinds;
  std::optional<std::string> trace;
  bool json = false;
  DiffusionFlags diffusion;
  rlx::LoadOptions load;
};

struct VerifyArguments {
  std::string plan;
  std::string model;
  std::optional<std::string> text;
  std::optional<int> tokens;
  std::optional<int> window;
  bool secondHalf = false;
  bool json = false;
  DiffusionFlags diffusion;
  rlx::LoadOptions load;
};

struct InspectArguments {
  std::string plan;
  bool json = false;
  bool check = false;
};

/// What rlxc has and rlx lacks. The commands take a null pointer to it in rlx.
struct Toolchain {
  std::vector<std::string> precisions;
  std::vector<std::string> parts;
  std::vector<std::string> stages;
  void (*compile)(const CompileArguments &);
  void (*verify)(const VerifyArguments &);
  rlx::Model (*loadCachedPlan)(const RunArguments &);
  rlx::TextCodec (*readCodec)(const std::string &model);
};

/// The plan that is named, or the cached one of a model, which is compiled if need be.
rlx::Model loadModel(const RunArguments &arguments, const Toolchain *toolchain);

void compileCommand(const CompileArguments &arguments);
void runCommand(const RunArguments &arguments, const Toolchain *toolchain);
void evalCommand(const EvalArguments &arguments);
void tokenizeCommand(const TokenizeArguments &arguments, const Toolchain *toolchain);
void benchCommand(const BenchArguments &arguments);
void profileCommand(const ProfileArguments &arguments);
void verifyCommand(const VerifyArguments &arguments);
void inspectCommand(const InspectArguments &arguments);

/// Does what the command line asks, and returns the exit status.
int runCommandLine(int argc, char **argv, const Toolchain *toolchain);

} // namespace rlxc::cli
