#include "runtime/media/Markers.h"

#include "runtime/media/Kinds.h"
#include "runtime/support/Fail.h"

#include <algorithm>

namespace rlx {
namespace {

std::vector<size_t> findUnquoted(const MarkedText &text, std::string_view marker) {
  std::vector<size_t> places;
  if (marker.empty())
    return places;
  for (size_t at = text.text.find(marker); at != std::string::npos;
       at = text.text.find(marker, at + 1)) {
    const auto next = std::ranges::upper_bound(text.quoted, at, {}, &MarkedText::Range::end);
    if (next == text.quoted.end() || next->begin >= at + marker.size())
      places.push_back(at);
  }
  return places;
}

std::string textFor(const Medium &medium, const Markers &markers, const Tokenizer &tokenizer,
                    std::string_view model) {
  for (const Token token : {markers.begin, markers.placeholder, markers.end})
    if (tokenizer.spelling(token).empty())
      fail("{} marks {} with the token id {}, which its tokenizer lacks", model,
           nameOf(medium.kind()), token);
  std::string text = markers.padding;
  for (size_t part = 0; part < medium.parts(); ++part) {
    if (medium.kind() == MediaKind::Video) {
      const auto seconds = static_cast<int64_t>(medium.seconds(part));
      text += fmt::format("{}{:02}:{:02} ", part == 0 ? "" : " ", seconds / 60, seconds % 60);
    }
    text += tokenizer.spelling(markers.begin);
    for (size_t row = 0; row < medium.tokens(part); ++row)
      text += tokenizer.spelling(markers.placeholder);
    text += tokenizer.spelling(markers.end);
  }
  return text + markers.padding;
}

struct Replacement {
  size_t length;
  std::string text;
};

/// No replacement, by its offset, may touch a quoted range.
MarkedText replaced(const MarkedText &text, const std::map<size_t, Replacement> &replacements) {
  MarkedText result;
  size_t done = 0;
  auto range = text.quoted.begin();
  const auto copyUpTo = [&](size_t end) {
    const size_t start = result.text.size();
    for (; range != text.quoted.end() && range->end <= end; ++range)
      result.quoted.push_back({start + range->begin - done, start + range->end - done});
    result.text.append(text.text, done, end - done);
  };
  for (const auto &[at, replacement] : replacements) {
    copyUpTo(at);
    result.text += replacement.text;
    done = at + replacement.length;
  }
  copyUpTo(text.text.size());
  return result;
}

} // namespace

const Markers &requireMarkers(const MediaMarkers &markers, MediaKind kind, std::string_view model) {
  const auto found = markers.find(kind);
  if (found == markers.end())
    fail("{} takes no {}", model, nameOf(kind));
  return found->second;
}

MarkedText expandMarkers(const MarkedText &text, std::span<const Medium> media,
                         const MediaMarkers &markers, const Tokenizer &tokenizer,
                         std::string_view model) {
  for (const Medium &medium : media)
    requireMarkers(markers, medium.kind(), model);
  std::map<size_t, Replacement> replacements;
  for (const auto &[kind, ofKind] : markers) {
    const std::string_view marker = tokenizer.spelling(ofKind.marker);
    const std::vector<size_t> places = findUnquoted(text, marker);
    std::vector<std::string> texts;
    for (const Medium &medium : media)
      if (medium.kind() == kind)
        texts.push_back(textFor(medium, ofKind, tokenizer, model));
    if (places.size() != texts.size())
      fail("the prompt has {} of the {} marker {}, but {} of that kind came with it. Each needs "
           "one marker.",
           places.size(), nameOf(kind), marker, texts.size());
    for (size_t index = 0; index < places.size(); ++index)
      replacements[places[index]] = {marker.size(), std::move(texts[index])};
  }
  return replaced(text, replacements);
}

} // namespace rlx
