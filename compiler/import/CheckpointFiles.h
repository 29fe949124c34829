#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace rlxc {

/// All that is read from a Hugging Face folder besides the weights. Any of them may be absent.
inline constexpr const char *kDescriptionFiles[] = {"config.json",
                                                    "generation_config.json",
                                                    "tokenizer.json",
                                                    "tokenizer_config.json",
                                                    "special_tokens_map.json",
                                                    "chat_template.jinja",
                                                    "chat_template.json",
                                                    "additional_chat_templates/tool_use.jinja",
                                                    "processor_config.json",
                                                    "preprocessor_config.json",
                                                    "video_preprocessor_config.json"};

/// A folder holds its weights in this file, or else in the shards that the index lists.
inline constexpr const char *kWeightsFile = "model.safetensors";
inline constexpr const char *kShardIndexFile = "model.safetensors.index.json";
/// The same in PyTorch's pickle format, which is recognised only to say that it is not read.
inline constexpr const char *kPickleFiles[] = {"pytorch_model.bin", "pytorch_model.bin.index.json"};

/// The shard of each tensor. Shards are plain file names, so they stay in the index's folder.
std::map<std::string, std::string> readShardIndex(const std::filesystem::path &index);

/// Says whether the tensor of that name is needed. An empty filter stands for all of them.
using TensorFilter = std::function<bool(std::string_view tensor)>;

/// The shards in which `index` puts a tensor that is needed, each once.
std::vector<std::string> shardNames(const std::filesystem::path &index,
                                    const TensorFilter &needs = {});

/// The GGUF file that `model` stands for: itself unless it is a folder, or else the one GGUF model
/// in a folder without safetensors weights. Several are an error that lists them.
std::optional<std::filesystem::path> findGguf(const std::filesystem::path &model);

/// The files that a plan of `model` depends on, by being there or by being absent.
std::vector<std::filesystem::path> checkpointFiles(const std::filesystem::path &model);

/// Says that `model` has no weights that can be read, and what to do.
[[noreturn]] void failWithoutWeights(const std::string &model, bool hasPickles);

} // namespace rlxc
