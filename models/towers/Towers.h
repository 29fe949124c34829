// The encoders. Each is built from the root of its checkpoint and of its config. Those of images
// are also told what size the checkpoint's processor gives them, if that is fixed.

#pragma once

#include "models/Families.h"

namespace rlxc::models {

Output vit(const Scope &root, const Config &config, std::optional<ImageSize> processed);
Output dinov2(const Scope &root, const Config &config, std::optional<ImageSize> processed);
Output siglipVision(const Scope &root, const Config &config, std::optional<ImageSize> processed);
/// The image half of a SigLIP that also has a text half.
Output siglip(const Scope &root, const Config &config, std::optional<ImageSize> processed);

// These give the rows that their language models receive.

Output llama4Vision(const Scope &root, const Config &config, std::optional<ImageSize> processed);
Output gemma3Vision(const Scope &root, const Config &config, std::optional<ImageSize> processed);
Output gemma4Vision(const Scope &root, const Config &config, std::optional<ImageSize> processed);
Output gemma4Audio(const Scope &root, const Config &config);
Output unifiedVision(const Scope &root, const Config &config, std::optional<ImageSize> processed);
Output unifiedAudio(const Scope &root, const Config &config);

} // namespace rlxc::models
