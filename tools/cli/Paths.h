#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace rlxc::cli {

/// Whether an argument is a plan rather than a model: a folder, a GGUF file or a hub id.
bool namesPlan(const std::string &argument);

/// Whether an argument names a file that is neither a plan nor a GGUF model.
bool namesData(const std::string &argument);

/// `argument` as a plan's path. Where it is a model, says how to make a plan of it.
std::filesystem::path planPath(const std::string &argument);

/// The bytes of the file that an argument names, where "-" is standard input.
std::string readArgumentFile(const std::string &argument);

/// Refuses an output that is one of the inputs, under any name.
void checkKeepsInputs(const std::filesystem::path &output,
                      const std::vector<std::filesystem::path> &inputs);

} // namespace rlxc::cli
