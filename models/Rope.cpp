#include "models/Rope.h"

#include <cmath>
#include <numbers>

namespace rlxc::models {
namespace {

enum class Scaling { None, Linear, Llama3, Proportional };

/// The first of the source's objects that sets `key`, or else `otherwise`.
Config holder(const RopeSource &source, std::string_view key, const Config &otherwise) {
  for (const Config &object : source.objects)
    if (object.isSet(key))
      return object;
  return otherwise;
}

double parameter(const RopeSource &source, std::string_view key,
                 std::optional<double> fallback = {}) {
  return holder(source, key, source.objects.back()).number(key, fallback);
}

Scaling readScaling(const RopeSource &source) {
  for (const Config &object : source.objects)
    for (const std::string_view key : {"rope_type", "type"})
      if (object.isSet(key))
        return object.choice<Scaling>(key, {{"default", Scaling::None},
                                            {"linear", Scaling::Linear},
                                            {"llama3", Scaling::Llama3},
                                            {"proportional", Scaling::Proportional}});
  const Config object = holder(source, "factor", source.objects.back());
  if (object.number("factor", 1) != 1)
    object.reject("factor", "names no rope_type that says how to apply it");
  return Scaling::None;
}

/// Slows long waves by a factor, keeps short ones, and blends those in between.
void scaleAsLlama3(std::vector<float> &frequencies, const RopeSource &source, double trained) {
  const auto factor = static_cast<float>(parameter(source, "factor"));
  const double low = parameter(source, "low_freq_factor");
  const double high = parameter(source, "high_freq_factor");
  if (high < low)
    holder(source, "high_freq_factor", source.objects.back())
        .reject("high_freq_factor", "it must not be below low_freq_factor");

  for (float &frequency : frequencies) {
    // PyTorch divides a number by a tensor by way of the tensor's reciprocal.
    const float wavelength = 1 / frequency * static_cast<float>(2 * std::numbers::pi);
    if (wavelength > static_cast<float>(trained / low)) {
      frequency /= factor;
    } else if (wavelength >= static_cast<float>(trained / high) && high > low) {
      const float turns = 1 / wavelength * static_cast<float>(trained);
      const float blend = (turns - static_cast<float>(low)) / static_cast<float>(high - low);
      frequency = (1 - blend) * frequency / factor + blend * frequency;
    }
  }
}

} // namespace

std::vector<float> ropeFrequencies(const Config &config, const RopeSource &source, int64_t headSize,
                                   int64_t context) {
  const Scaling scaling = readScaling(source);
  const Config partial = holder(source, "partial_rotary_factor", config);
  const double part = partial.numberOrNull("partial_rotary_factor", source.defaultPart).value_or(1);
  if (part != 1 && !source.defaultPart && scaling != Scaling::Proportional)
    partial.reject("partial_rotary_factor", "this model turns whole heads, so it must be 1");
  const auto turned = static_cast<int64_t>(static_cast<double>(headSize) * std::min(part, 2.0));
  if (part > 1 || (scaling != Scaling::Proportional && (turned == 0 || turned % 2 != 0)))
    partial.reject("partial_rotary_factor", "it must give an even part of a head");
  // Proportional RoPE spreads its waves over the whole head, and then stills the slowest.
  const int64_t size = scaling == Scaling::Proportional ? headSize : turned;
  if (config.flag("rope_interleaved", false))
    config.reject("rope_interleaved", "interleaved RoPE is not supported");

  const auto base = static_cast<float>(
      parameter(source, "rope_theta", config.number(source.baseKey, source.defaultBase)));
  std::vector<float> frequencies;
  for (int64_t i = 0; i < size; i += 2) {
    const float exponent = static_cast<float>(i) / static_cast<float>(size);
    // By way of f64, so that the result does not depend on how a C library rounds `powf`.
    frequencies.push_back(1 / static_cast<float>(std::pow(double{base}, double{exponent})));
  }
  std::fill(frequencies.begin() + turned / 2, frequencies.end(), 0.0F);

  if (scaling == Scaling::Linear || scaling == Scaling::Proportional) {
    const auto factor = static_cast<float>(parameter(
        source, "factor", scaling == Scaling::Linear ? std::nullopt : std::optional(1.0)));
    for (float &frequency : frequencies)
      frequency /= factor;
  } else if (scaling == Scaling::Llama3) {
    constexpr std::string_view kTrained = "original_max_position_embeddings";
    scaleAsLlama3(frequencies, source,
                  config.number(kTrained, parameter(source, kTrained, context)));
  }
  // A GGUF file has Llama 3's scaling worked out.
  if (const Config object = holder(source, "rope_freqs", config); object.isSet("rope_freqs")) {
    const std::vector<double> divisors = object.numbers("rope_freqs", frequencies.size());
    for (size_t i = 0; i < divisors.size(); ++i)
      frequencies[i] /= static_cast<float>(divisors[i]);
  }
  return frequencies;
}

std::vector<float> ropeFrequencies(const Config &config, int64_t headSize, int64_t context,
                                   std::optional<double> defaultPart) {
  const Config scaling = config.child("rope_scaling");
  const Config parameters = scaling.empty() ? config.child("rope_parameters") : scaling;
  for (const std::string_view key : {"full_attention", "sliding_attention"})
    if (parameters.isSet(key))
      parameters.reject(key, "this model has one set of RoPE parameters for all layers");
  return ropeFrequencies(config, {.objects = {parameters}, .defaultPart = defaultPart}, headSize,
                         context);
}

} // namespace rlxc::models
