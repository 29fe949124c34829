// How Gemma 4 hears: through a conformer or, in the unified kind, by projecting samples straight
// in.

#include "models/towers/Gemma4.h"

#include <cmath>
#include <numbers>

namespace rlxc::models {
namespace {

/// At 25 rows a second, nearly 11 minutes.
constexpr int64_t kMostRows = 1 << 14;
constexpr int64_t kMaxReach = 1024;
constexpr int64_t kMaxTaps = 64;
/// Most norms have this one, whatever the config says.
constexpr NormSpec kFixedNorm = {.epsilon = 1e-6};

class Conformer {
public:
  Conformer(const Scope &body, const Config &config)
      : body_(body), config_(config), hidden_(config.size("hidden_size", 1024, kMaxWidth)),
        norm_{readEpsilon(config)}, clipped_(config.flag("use_clipped_linears", true)),
        activation_(readActivation(config, "hidden_act", Activation::Silu)),
        attention_(readHeads(config, hidden_, /*defaultHeads=*/8)) {
    if (hidden_ % 2 != 0)
      config.reject("hidden_size", "the sinusoids of positions need an even number");
    if (config.count("attention_context_right", 0, kMaxPositions) != 0)
      config.reject("attention_context_right", "only causal attention is supported");
    // As trained, and as transformers 5.17 has it by default. Its `eager` mode inverts this mask.
    attention_.lookAhead = false;
    attention_.window = config.size("attention_context_left", 13, kMaxReach, /*least=*/2) - 1;
    attention_.softcap = config.number("attention_logit_cap", 50);
  }

  Value build() const {
    Value x = subsample(body_ / "subsample_conv_projection");
    const Value distances = sinusoids();
    const int64_t layers = config_.size("num_hidden_layers", 12, kMaxLayers);
    for (int64_t index = 0; index < layers; ++index) {
      const Scope layer = body_ / "layers" / index;
      x = x + feedForward(layer / "feed_forward1", x);
      const Value normed = boundedNorm(layer / "norm_pre_attn", x);
      x = x +
          boundedNorm(layer / "norm_post_attn", attention(layer / "self_attn", normed, distances));
      x = x + lightConvolution(layer / "lconv1d", x);
      x = x + feedForward(layer / "feed_forward2", x);
      x = boundedNorm(layer / "norm_out", x);
    }
    return linear(body_ / "output_proj", x, config_.size("output_proj_dims", 1536, kMaxWidth),
                  /*bias=*/true);
  }

private:
  /// Two 3 × 3 convolutions that each halve time and mels. A row comes with all that it depends
  /// on: the three frames under each of three steps of the first.
  Value subsample(const Scope &scope) const {
    constexpr std::string_view kKey = "subsampling_conv_channels";
    const std::vector<double> listed =
        config_.contains(kKey) ? config_.numbers(kKey, 2) : std::vector<double>{128, 32};
    const auto first = static_cast<int64_t>(listed[0]);
    const auto second = static_cast<int64_t>(listed[1]);
    if (listed != std::vector<double>{static_cast<double>(first), static_cast<double>(second)} ||
        first % 4 != 0 || std::max(first, second) > kMaxReach)
      config_.reject(kKey, "it must list two whole numbers up to " + std::to_string(kMaxReach) +
                               ", the first a multiple of 4");
    // Transformers sizes the projection for as many mels as the first convolution has channels.
    const int64_t mels = first;
    Value x = scope.graph().input(9 * mels);
    x = convolve(scope / "layer0", x, {9, mels, 1}, first);
    x = convolve(scope / "layer1", x, {3, mels / 2, first}, second);
    return linear(scope / "input_proj_linear", x, hidden_);
  }

  /// From `shape`, which is [lines, mels, channels], to [lines / 3, mels / 2, outputs].
  Value convolve(const Scope &scope, Value x, Shape shape, int64_t outputs) const {
    Graph &graph = scope.graph();
    const int64_t channels = shape[2];
    const Value weight =
        scope.tensor("conv.weight", {outputs, channels, 3, 3}, {outputs, 9 * channels});
    const Value filter =
        permute(weight, {outputs, channels, 9}, {2, 1, 0}, {9 * channels, outputs});
    x = graph.add<hir::ConvolveOp>(graph.rowTensor(shape[0] / 3 * (shape[1] / 2) * outputs), x.ir,
                                   filter.ir, shape, /*window=*/Shape{3, 3},
                                   /*strides=*/Shape{3, 2}, /*padding=*/1);
    return activate(Activation::Relu,
                    layerNorm(x, scope.tensor("norm.weight", {outputs}), norm_.epsilon));
  }

  /// A row for each distance in the window. Transformers works in chunks, and counts down from half
  /// a chunk's context at the farthest key. That ends on 0 only if a chunk is as long as the
  /// window.
  Value sinusoids() const {
    const int64_t window = *attention_.window;
    const int64_t farthest = (config_.size("attention_chunk_size", 12, kMaxReach) + window) / 2;
    const int64_t half = hidden_ / 2;
    const double decay = std::log(1e4) / static_cast<double>(std::max<int64_t>(half - 1, 1));
    std::vector<float> numbers(window * hidden_);
    for (int64_t row = std::max<int64_t>(0, window - farthest); row < window; ++row)
      for (int64_t i = 0; i < half; ++i) {
        const double angle = static_cast<double>(farthest - window + row) *
                             std::exp(-decay * static_cast<double>(i));
        numbers[row * hidden_ + i] = static_cast<float>(std::sin(angle));
        numbers[row * hidden_ + half + i] = static_cast<float>(std::cos(angle));
      }
    return body_.graph().literal({window, hidden_}, numbers);
  }

  Value attention(const Scope &scope, Value x, Value distances) const {
    const ClippedLinear toQueries(scope / "q_proj", x, clipped_);
    const ClippedLinear toKeys(scope / "k_proj", x, clipped_);
    const ClippedLinear toValues(scope / "v_proj", x, clipped_);
    const int64_t size = attention_.headSize;
    const Value ofHead =
        activate(Activation::Softplus, scope.tensor("per_dim_scale", {size}, {1, size})) *
        (attention_.queryScale / std::numbers::ln2);
    const Value scales = reshape(stack(std::vector(attention_.heads, ofHead)), {hidden_});

    const Value queries = toQueries.apply(hidden_) * scales;
    const Value keys = toKeys.apply(hidden_) * std::log2(1 + std::numbers::e);
    const Value values = toValues.apply(hidden_);
    const Value relative =
        product(distances, scope.tensor("relative_k_proj.weight", {hidden_, hidden_}));
    const Value mixed = attend(queries, cache(keys, values, attention_), attention_, relative.ir);
    return ClippedLinear(scope / "post", mixed, clipped_).apply(hidden_);
  }

  Value feedForward(const Scope &scope, Value x) const {
    x = boundedNorm(scope / "pre_layer_norm", x);
    x = activate(activation_, ClippedLinear(scope / "ffw_layer_1", x, clipped_).apply(4 * hidden_));
    x = ClippedLinear(scope / "ffw_layer_2", x, clipped_).apply(hidden_);
    return boundedNorm(scope / "post_layer_norm", x) *
           config_.number("residual_weight", 0.5, /*least=*/0);
  }

  /// A gated linear unit, and then a causal convolution of each channel alone.
  Value lightConvolution(const Scope &scope, Value x) const {
    const ClippedLinear start(scope / "linear_start", rmsNorm(scope / "pre_layer_norm", x, norm_),
                              clipped_);
    x = start.applyHalf(0, hidden_);
    x = x * activate(Activation::Sigmoid, start.applyHalf(1, hidden_));

    const int64_t taps = config_.size("conv_kernel_size", 5, kMaxTaps);
    const Value weight =
        scope.tensor("depthwise_conv1d.weight", {hidden_, 1, taps}, {hidden_, taps});
    const Value byTap = permute(weight, {hidden_, taps}, {1, 0}, {taps * hidden_});
    x = sumOfPieces(gather(scope.graph().rows(), x, 1 - taps, taps) * byTap, taps);
    x = activate(activation_, boundedNorm(scope / "conv_norm", x, norm_));
    return ClippedLinear(scope / "linear_end", x, clipped_).apply(hidden_);
  }

  /// Despite its name, `gradient_clipping` bounds the values.
  Value boundedNorm(const Scope &scope, Value x, const NormSpec &norm = kFixedNorm) const {
    const auto bound = static_cast<float>(config_.number("gradient_clipping", 1e10));
    const Value least = scope.graph().add<hir::ScalarOp>(-bound);
    return rmsNorm(scope, clamp(x, least, scope.graph().add<hir::ScalarOp>(bound)), norm);
  }

  const Scope &body_;
  const Config &config_;
  const int64_t hidden_;
  const NormSpec norm_;
  const bool clipped_;
  const Activation activation_;
  AttentionSpec attention_;
};

Output audioOutput(const Scope &root, const Config &config, const Config &audio, Value x) {
  return {embedMedia(root, "embed_audio", config, readEpsilon(audio), x),
          {.context = kMostRows, .encoder = hir::EncoderInterface{}}};
}

} // namespace

Output gemma4Audio(const Scope &root, const Config &config) {
  const Config audio = towerConfig(config, "audio_config");
  const Scope body = moduleOf(root, "audio_tower", "output_proj.weight");
  return audioOutput(root, config, audio, Conformer(body, audio).build());
}

Output unifiedAudio(const Scope &root, const Config &config) {
  const Config audio = towerConfig(config, "audio_config");
  const Value samples = root.graph().input(audio.size("audio_embed_dim", 640, kMaxWidth));
  return audioOutput(root, config, audio, samples);
}

} // namespace rlxc::models
