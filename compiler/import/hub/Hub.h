#pragma once

#include "compiler/import/CheckpointFiles.h"

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>

namespace rlxc {

struct FetchOptions {
  /// Without them, only the config's and the tokenizer's files are fetched.
  bool weights = true;
  /// Of safetensors shards, only those that hold a tensor that is needed are fetched.
  TensorFilter needs = {};
  /// Shown a snapshot before its safetensors are fetched, so that it may spare the user those.
  std::function<void(const std::filesystem::path &snapshot)> check =
      [](const std::filesystem::path &) {};
  /// Told how much of a file is there, when its download starts and as it goes on.
  std::function<void(const std::string &file, uint64_t done, uint64_t total)> progress =
      [](const std::string &, uint64_t, uint64_t) {};
  /// Told what the user should know, such as that a cached copy stands in for the hub's.
  std::function<void(const std::string &text)> note = [](const std::string &) {};
};

/// Where the checkpoint that a user named is: `model` itself if there is such a path, else the
/// snapshot of the hub id "owner/name" in the Hugging Face cache, brought up to date. For a
/// repository without safetensors, or for "owner/name:Q4_K_M", it is a GGUF file in the snapshot.
std::filesystem::path locateModel(const std::string &model, const FetchOptions &options = {});

} // namespace rlxc
