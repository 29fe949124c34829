#include "runtime/media/MediaPart.h"
#include "runtime/support/Fail.h"

#include <xxhash.h>

#include <algorithm>
#include <cmath>
#include <random>

namespace rlx {
namespace {

/// The seed is secret, so that nobody can make a picture that a cache takes for another.
std::string hashOf(std::span<const float> values, size_t height, size_t width) {
  static const uint64_t kSeed = [] {
    std::random_device random;
    return uint64_t{random()} << 32 | random();
  }();
  const XXH128_hash_t hash = XXH3_128bits_withSeed(values.data(), values.size_bytes(), kSeed);
  return fmt::format("{}x{}:{:016x}{:016x};", height, width, hash.high64, hash.low64);
}

std::string hashOf(std::span<const EncoderInput> inputs) {
  std::string hash = "inputs ";
  for (const EncoderInput &input : inputs)
    hash += hashOf(input.values, input.height, input.width);
  return hash;
}

std::vector<std::shared_ptr<MediaPart>> partsOf(std::vector<Medium::Frame> frames) {
  std::vector<std::shared_ptr<MediaPart>> parts;
  for (auto &[rows, seconds] : frames) {
    if (rows.rows() == 0 || rows.values.size() % rows.width != 0)
      fail("a medium has {} numbers, which must be one or more whole rows of {}",
           rows.values.size(), rows.width);
    if (!std::ranges::all_of(rows.values, [](float value) { return std::isfinite(value); }))
      fail("a medium's rows hold a number that is not finite");
    parts.push_back(std::make_shared<MediaPart>(std::move(rows), seconds));
  }
  return parts;
}

} // namespace

MediaPart::MediaPart(Features rows, double seconds)
    : count(rows.rows()), width(rows.width), seconds(seconds),
      hash(hashOf(rows.values, count, width)), rows_(std::move(rows)) {}

MediaPart::MediaPart(const Plan &tower, std::vector<EncoderInput> inputs, double seconds)
    : tower(tower), count(featureRows(tower.info(), inputs)),
      width(tower.info().encoder->featureWidth), seconds(seconds), hash(hashOf(inputs)),
      inputs_(std::move(inputs)) {}

bool MediaPart::compute() {
  const std::lock_guard lock(mutex_);
  if (inputs_.empty())
    return false;
  rows_ = std::move(encodeBatch(*tower, {&inputs_, 1}).front());
  inputs_.clear();
  return true;
}

const Features &MediaPart::rows() {
  compute();
  return rows_;
}

Medium::Medium(MediaKind kind, std::vector<std::shared_ptr<MediaPart>> parts)
    : kind_(kind), parts_(std::move(parts)) {
  if (parts_.empty())
    fail("a video needs at least one frame");
  constexpr double kLatest = 1e9;
  for (const std::shared_ptr<MediaPart> &part : parts_)
    if (!(part->seconds >= 0 && part->seconds <= kLatest))
      fail("a frame's time is {} s, but must be from 0 to {}", part->seconds, kLatest);
}

Medium::Medium(MediaKind kind, Features rows) : Medium(kind, partsOf({{std::move(rows)}})) {}

Medium::Medium(std::vector<Frame> frames) : Medium(MediaKind::Video, partsOf(std::move(frames))) {}

size_t Medium::tokens(size_t part) const { return parts_.at(part)->count; }

double Medium::seconds(size_t part) const { return parts_.at(part)->seconds; }

const Features &Medium::rows(size_t part) const { return parts_.at(part)->rows(); }

} // namespace rlx
