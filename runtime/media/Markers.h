#pragma once

#include "rlx/Media.h"
#include "runtime/text/Tokenizer.h"

#include <map>
#include <span>

namespace rlx {

/// The tokens by which a model knows media of one kind.
struct Markers {
  /// Stands for a whole medium in a template's text or a raw prompt.
  Token marker = 0;
  /// Each of a medium's parts becomes `begin`, a placeholder for each row, and `end`.
  Token begin = 0;
  Token placeholder = 0;
  Token end = 0;
  /// Text before and after a medium, which is tokenized with its neighbours.
  std::string padding;
};

using MediaMarkers = std::map<MediaKind, Markers>;

/// The markers of `kind`. Fails if the model, which errors call `model`, has none.
const Markers &requireMarkers(const MediaMarkers &markers, MediaKind kind, std::string_view model);

/// Replaces each marker that is not quoted with the text for the next medium of its kind, as
/// transformers' processors do. Fails unless there are as many markers as media.
MarkedText expandMarkers(const MarkedText &text, std::span<const Medium> media,
                         const MediaMarkers &markers, const Tokenizer &tokenizer,
                         std::string_view model);

} // namespace rlx
