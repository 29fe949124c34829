#pragma once

#include "rlx/Sampling.h"
#include "runtime/chat/ChatTemplate.h"
#include "runtime/generation/Thinking.h"
#include "runtime/generation/ToolFormat.h"
#include "runtime/media/Markers.h"

#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace rlx {

/// The names of a plan's text assets.
inline constexpr const char *kTokenizerAsset = "tokenizer";
inline constexpr const char *kTextSettingsAsset = "text-settings";

/// What generating text needs from a checkpoint besides its tokenizer. It is stored as JSON.
struct TextSettings {
  ChatTemplate chatTemplate;
  /// What every prompt must start with: the BOS, if the model wants one.
  std::vector<Token> promptPrefix;
  std::set<Token> stopTokens;
  /// Only a diffusion model has one.
  std::optional<Token> maskToken;
  MediaMarkers media;
  std::optional<ThinkingMarkers> thinking;
  /// Unset if the template writes calls in no known way.
  std::optional<ToolFormat> tools;
  /// The stages that a checkpoint can set. Its logit bias only bans tokens.
  SamplingOptions sampling{.temperature = 0};

  /// The same settings give the same bytes.
  std::string pack() const;
  /// No bytes give the defaults. Errors call the model by `name`.
  static TextSettings unpack(std::string_view bytes, std::string_view name);
};

} // namespace rlx
