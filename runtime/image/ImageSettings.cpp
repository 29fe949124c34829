#include "runtime/image/ImageSettings.h"

#include "runtime/support/Fail.h"
#include "runtime/support/Json.h"

#include <fmt/format.h>

#include <algorithm>

namespace rlx {
namespace {

using Fit = ImageSettings::Fit;

template <class Settings, class Visit> void forEachField(Settings &settings, Visit visit) {
  visit("fit", settings.fit);
  visit("filter", settings.filter);
  visit("height", settings.size.height);
  visit("width", settings.size.width);
  visit("shortest_edge", settings.shortestEdge);
  visit("crop_height", settings.crop.height);
  visit("crop_width", settings.crop.width);
  visit("max_tiles", settings.maxTiles);
  visit("fill_tiles", settings.fillTiles);
  visit("token_side", settings.tokenSide);
  visit("tokens", settings.tokens);
  visit("allowed_tokens", settings.allowedTokens);
  visit("scale", settings.scale);
  visit("mean", settings.mean);
  visit("deviation", settings.deviation);
  visit("bfloat16", settings.bfloat16);
  visit("frames", settings.frames);
}

bool isSide(int side) { return side >= 1 && side <= ImageSettings::kMaxSide; }
bool isSize(ImageSize size) { return isSide(size.height) && isSide(size.width); }

bool isInRange(const ImageSettings &settings) {
  if (settings.crop != ImageSize{} && !isSize(settings.crop))
    return false;
  switch (settings.fit) {
  case Fit::Keep:
    return true;
  case Fit::Stretch:
    return isSize(settings.size);
  case Fit::ShortestEdge:
    return isSide(settings.shortestEdge);
  case Fit::Tiles:
    return isSize(settings.size) && settings.maxTiles >= 1 &&
           settings.maxTiles <= ImageSettings::kMaxTiles;
  case Fit::TokenBudget:
    return isSide(settings.tokenSide) && isSide(settings.tokens) &&
           std::ranges::all_of(settings.allowedTokens, isSide);
  }
  return false;
}

} // namespace

std::optional<ImageSize> ImageSettings::fixedSize() const {
  if (fit == Fit::Tiles)
    return size;
  if (fit != Fit::TokenBudget && crop != ImageSize{})
    return crop;
  return fit == Fit::Stretch ? std::optional(size) : std::nullopt;
}

ImageSettings ImageSettings::withTokens(int budget) const {
  if (fit != Fit::TokenBudget)
    fail("this model takes images at one size, so it has no token budget to set");
  if (std::ranges::count(allowedTokens, budget) == 0)
    fail("the budget of an image must be one of {} tokens, not {}", fmt::join(allowedTokens, ", "),
         budget);
  ImageSettings settings = *this;
  settings.tokens = budget;
  return settings;
}

std::string ImageSettings::pack() const {
  Json json;
  forEachField(*this, [&](const char *key, const auto &field) { json[key] = field; });
  return json.dump();
}

ImageSettings ImageSettings::unpack(std::string_view bytes, std::string_view name) {
  ImageSettings settings;
  try {
    const Json json = parseJson(bytes, fmt::format("the image settings of {}", name));
    forEachField(settings, [&](const char *key, auto &field) { json.at(key).get_to(field); });
  } catch (const Json::exception &error) {
    fail("the image settings of {} are damaged ({}). Compile it again.", name, error.what());
  }
  if (!isInRange(settings))
    fail("the image settings of {} are damaged (a size is out of range). Compile it again.", name);
  return settings;
}

} // namespace rlx
