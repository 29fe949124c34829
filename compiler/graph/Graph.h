// Graphs that users bring, as text or from the builder. Unlike those of models/, they are not
// trusted to be ones that the passes and the back end can take.

#pragma once

#include "models/Models.h"

#include <filesystem>

namespace rlxc::graph {

/// The module, with its architecture and interface as attributes.
std::string print(const models::Model &model);

/// Reads what print() writes. Only the syntax and the attributes are checked.
models::Model read(mlir::MLIRContext &context, const std::filesystem::path &path);

/// Checks a graph and its weights, and works out what its interface leaves unsaid. Errors name the
/// line, or else `name`. `weightsName` is empty if there are no weights.
void check(models::Model &model, const std::string &name, const models::TensorLookup &lookup,
           const std::string &weightsName);

/// Replaces each named input with its columns of the one row that the runtime gives.
void joinInputs(const models::Model &model);

/// Runs `work`. If it fails, throws the first error that it emitted, placed as check() says.
void diagnose(mlir::MLIRContext &context, const std::string &name,
              llvm::function_ref<mlir::LogicalResult()> work);

} // namespace rlxc::graph
