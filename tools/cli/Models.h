#pragma once

// What the commands do with a model that is not yet a plan. Only rlxc links this.

#include "compiler/Compiler.h"
#include "tools/cli/Commands.h"

namespace rlxc::cli {

/// The checkpoint that the user named, downloaded with progress shown if it is a hub id.
std::filesystem::path fetchModel(const std::string &model, bool withWeights,
                                 const std::string &part = {});

void compileWithProgress(const std::filesystem::path &checkpoint, const std::filesystem::path &plan,
                         CompileOptions options);

/// The model's plan from the user's cache, compiled first if it is not there.
rlx::Model loadCachedPlan(const RunArguments &arguments);

rlx::TextCodec readCodec(const std::string &model);

} // namespace rlxc::cli
