#include "models/towers/Parts.h"

#include <cmath>

namespace rlxc::models {

Value product(Value lhs, Value rhs) {
  Graph &graph = *lhs.graph;
  const mlir::Type type = graph.constantTensor({hir::shapeOf(lhs.ir)[0], hir::shapeOf(rhs.ir)[0]});
  return graph.add<hir::ProductOp>(type, lhs.ir, rhs.ir);
}

Value gather(mlir::Value rows, Value x, int64_t from, int64_t count) {
  return x.graph->add<hir::GatherOp>(x.graph->rowTensor(count * x.width()), rows, x.ir, from);
}

Value sumOfPieces(Value x, int64_t count) {
  const int64_t width = x.width() / count;
  Value sum = slice(x, 0, width);
  for (int64_t piece = 1; piece < count; ++piece)
    sum = sum + slice(x, piece * width, width);
  return sum;
}

Value joinSquares(Value x, int64_t pool) { return gather(x.graph->asked(), x, 0, pool * pool); }

Value averageSquares(Value x, int64_t pool) {
  return sumOfPieces(joinSquares(x, pool), pool * pool) * std::pow(pool, -2);
}

AttentionSpec readHeads(const Config &config, int64_t hidden, int64_t defaultHeads) {
  const int64_t heads = config.size("num_attention_heads", defaultHeads, kMaxHeads);
  if (hidden % heads != 0 || hidden / heads > kMaxHeadSize)
    config.reject("num_attention_heads", "it must split hidden_size, which is " +
                                             std::to_string(hidden) + ", into heads of up to " +
                                             std::to_string(kMaxHeadSize));
  return {.heads = heads,
          .kvHeads = heads,
          .headSize = hidden / heads,
          .queryScale = 1 / std::sqrt(hidden / heads),
          .lookAhead = true};
}

std::vector<float> gridFrequencies(const Config &config, double defaultBase, int64_t headSize,
                                   std::string_view sizeKey) {
  if (headSize % 4 != 0)
    config.reject(sizeKey, "RoPE on a grid needs heads whose size is a multiple of 4");
  const Config scaling = config.child("rope_scaling");
  const Config parameters = scaling.empty() ? config.child("rope_parameters") : scaling;
  for (const std::string_view key : {"rope_type", "type"})
    if (parameters.isSet(key))
      parameters.choice<bool>(key, {{"default", true}, {"axial", true}});
  const double base = parameters.number("rope_theta", config.number("rope_theta", defaultBase));

  const int64_t perAxis = headSize / 4;
  std::vector<float> frequencies(2 * perAxis);
  for (int64_t i = 0; i < perAxis; ++i)
    frequencies[i] = frequencies[perAxis + i] =
        static_cast<float>(std::pow(base, -static_cast<double>(i) / static_cast<double>(perAxis)));
  return frequencies;
}

Value swapInHeads(Value constant, int64_t heads, int64_t outer, int64_t inner) {
  const int64_t rest = hir::sizeOf(constant.ir) / (heads * outer * inner);
  return permute(constant, {heads, outer, inner, rest}, {0, 2, 1, 3}, hir::shapeOf(constant.ir));
}

} // namespace rlxc::models
