#pragma once

// Which GGUF files make a model, going by their names alone.

#include <filesystem>
#include <set>
#include <string>
#include <vector>

namespace rlxc {

/// All the shards, in order, if `file` is named like "x-00002-of-00003.gguf"; else just itself.
std::vector<std::filesystem::path> ggufShardNames(const std::filesystem::path &file);

/// The same for a file on disk, which may be a link with some other name.
std::vector<std::filesystem::path> ggufShards(const std::filesystem::path &file);

/// The first shard of each GGUF model among `files`. A `tag` such as "Q4_K_M" keeps those whose
/// names end in it. Image projectors, draft heads and importance matrices are not models.
std::vector<std::string> ggufModels(const std::set<std::string> &files, std::string_view tag = {});

} // namespace rlxc
