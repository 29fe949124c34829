#include "models/Blocks.h"

namespace rlxc::models {

static mlir::FloatAttr f32(Graph &graph, double number) {
  return graph.builder().getF32FloatAttr(static_cast<float>(number));
}

Value embedding(const Scope &scope, int64_t vocabulary, int64_t width) {
  const Value table = scope.tensor("weight", {vocabulary, width});
  Graph &graph = *table.graph;
  return graph.add<hir::EmbeddingOp>(graph.rowTensor(width), graph.rows(), table.ir);
}

Value linear(const Scope &scope, Value x, int64_t width, bool bias) {
  const Value weight = scope.tensor("weight", {width, x.width()});
  const Value product = x.graph->add<hir::MatmulOp>(x.graph->rowTensor(width), x.ir, weight.ir);
  return bias ? product + scope.tensor("bias", {width}) : product;
}

Value rmsNorm(const Scope &scope, Value x, const NormSpec &spec, std::optional<int64_t> piece) {
  const Value weight = scope.tensor("weight", {piece.value_or(x.width())});
  const Value gain = spec.addOne ? weight + 1 : weight;
  return x.graph->addLike<hir::RmsNormOp>(x, x.ir, gain.ir, f32(*x.graph, spec.epsilon));
}

Value activate(Activation kind, Value x) {
  return x.graph->addLike<hir::ActivationOp>(x, kind, x.ir);
}

Value softcap(Value x, double cap) { return activate(Activation::Tanh, x * (1 / cap)) * cap; }

Value rope(Value x, llvm::ArrayRef<float> frequencies, int64_t headSize) {
  return x.graph->addLike<hir::RopeOp>(x, x.ir, x.graph->rotation(frequencies).ir, headSize);
}

Value gatedMlp(const Scope &scope, Value x, const MlpSpec &spec) {
  const Value gate = linear(scope / "gate_proj", x, spec.width, spec.bias);
  const Value up = linear(scope / "up_proj", x, spec.width, spec.bias);
  return linear(scope / "down_proj", activate(spec.activation, gate) * up, x.width(), spec.bias);
}

/// Caches the keys and values, then attends to the cache.
static Value attend(Value queries, Value keys, Value values, const AttentionSpec &spec) {
  Graph &graph = *queries.graph;
  const auto type =
      graph.builder().getType<hir::CacheType>(spec.kvHeads, spec.headSize, hir::Encoding::F32);
  const Value cache = graph.add<hir::CacheOp>(type, graph.rows(), keys.ir, values.ir);
  const auto window = spec.window ? graph.builder().getI64IntegerAttr(*spec.window) : nullptr;
  const auto cap = spec.softcap ? f32(graph, *spec.softcap) : nullptr;
  return graph.addLike<hir::AttentionOp>(queries, graph.rows(), queries.ir, cache.ir, window, cap,
                                         /*lookAhead=*/false);
}

Value selfAttention(const Scope &scope, Value x, const AttentionSpec &spec) {
  const auto project = [&](std::string_view name, int64_t heads) {
    return linear(scope / name, x, heads * spec.headSize, spec.bias);
  };
  const auto position = [&](std::string_view norm, Value heads) {
    if (spec.headNorm)
      heads = rmsNorm(scope / norm, heads, *spec.headNorm, spec.headSize);
    return rope(heads, spec.frequencies, spec.headSize);
  };

  Value queries = project("q_proj", spec.heads);
  Value keys = project("k_proj", spec.kvHeads);
  const Value values = project("v_proj", spec.kvHeads);
  queries = position("q_norm", queries) * spec.queryScale;
  keys = position("k_norm", keys);
  return linear(scope / "o_proj", attend(queries, keys, values, spec), x.width(), spec.bias);
}

} // namespace rlxc::models
