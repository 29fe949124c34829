#include "models/Blocks.h"

namespace rlxc::models {

static mlir::FloatAttr f32(Graph &graph, double number) {
  return graph.builder().getF32FloatAttr(static_cast<float>(number));
}

Value embedding(Value table, hir::Index index) {
  Graph &graph = *table.graph;
  return graph.add<hir::EmbeddingOp>(graph.rowTensor(table.width()), graph.rows(), table.ir, index);
}

Value splice(Value given, Value otherwise) {
  return given.graph->addLike<hir::SpliceOp>(given, given.graph->rows(), given.ir, otherwise.ir);
}

Value broadcast(Value vector) {
  Graph &graph = *vector.graph;
  return graph.add<hir::BroadcastOp>(graph.rowTensor(vector.width()), graph.rows(), vector.ir);
}

Value slice(Value x, int64_t offset, int64_t width) {
  return x.graph->add<hir::SliceOp>(x.graph->rowTensor(width), x.ir, offset);
}

Value matmul(Value x, Value weight) {
  return x.graph->add<hir::MatmulOp>(x.graph->rowTensor(hir::shapeOf(weight.ir)[0]), x.ir,
                                     weight.ir);
}

Value linear(const Scope &scope, Value x, int64_t width, bool bias) {
  const Value product = matmul(x, scope.tensor("weight", {width, x.width()}));
  return bias ? product + scope.tensor("bias", {width}) : product;
}

Value rmsNorm(Value x, Value gain, double epsilon) {
  return x.graph->addLike<hir::RmsNormOp>(x, x.ir, gain.ir, f32(*x.graph, epsilon));
}

Value rmsNorm(const Scope &scope, Value x, const NormSpec &spec, std::optional<int64_t> piece) {
  const Value weight = scope.tensor("weight", {piece.value_or(x.width())});
  return rmsNorm(x, spec.addOne ? weight + 1 : weight, spec.epsilon);
}

Value layerNorm(Value x, Value gain, double epsilon) {
  const auto attribute = x.graph->builder().getF32FloatAttr(static_cast<float>(epsilon));
  return x.graph->addLike<hir::LayerNormOp>(x, x.ir, gain.ir, attribute);
}

Value layerNorm(const Scope &scope, Value x, double epsilon) {
  const Value normed = layerNorm(x, scope.tensor("weight", {x.width()}), epsilon);
  return normed + scope.tensor("bias", {x.width()});
}

Value clamp(Value x, Value least, Value most) {
  const Value raised = x.graph->addLike<hir::MaxOp>(x, x.ir, least.ir);
  return x.graph->addLike<hir::MinOp>(x, raised.ir, most.ir);
}

Value activate(Activation kind, Value x) {
  return x.graph->addLike<hir::ActivationOp>(x, kind, x.ir);
}

Value softcap(Value x, double cap) { return activate(Activation::Tanh, x * (1 / cap)) * cap; }

Value rope(Value x, llvm::ArrayRef<float> frequencies, int64_t headSize, bool grid) {
  return x.graph->addLike<hir::RopeOp>(x, x.ir, x.graph->rotation(frequencies, grid).ir, headSize);
}

Value gatedMlp(const Scope &scope, Value x, const MlpSpec &spec) {
  const Value gate = linear(scope / "gate_proj", x, spec.width, spec.bias);
  const Value up = linear(scope / "up_proj", x, spec.width, spec.bias);
  return linear(scope / "down_proj", activate(spec.activation, gate) * up, x.width(), spec.bias);
}

Value mixExperts(Value x, Value routes, const ExpertWeights &weights, Activation activation) {
  Graph &graph = *x.graph;
  const auto multiply = [&](Value input, Value weight) {
    const int64_t width = hir::shapeOf(weight.ir)[0] / weights.count * (routes.width() / 2);
    return graph.add<hir::ExpertMatmulOp>(graph.rowTensor(width), input.ir, weight.ir, routes.ir,
                                          weights.count);
  };
  const Value gate = multiply(x, weights.gate);
  const Value up = multiply(x, weights.up);
  const Value pieces = multiply(activate(activation, gate) * up, weights.down);
  return graph.addLike<hir::CombineOp>(x, pieces.ir, routes.ir);
}

Value cache(Value keys, Value values, const AttentionSpec &spec) {
  Graph &graph = *keys.graph;
  const auto type =
      graph.builder().getType<hir::CacheType>(spec.kvHeads, spec.headSize, hir::Encoding::F32);
  return graph.add<hir::CacheOp>(type, graph.rows(), keys.ir, values.ir);
}

Value attend(Value queries, Value cache, const AttentionSpec &spec, mlir::Value relative) {
  Graph &graph = *queries.graph;
  const auto window = spec.window ? graph.builder().getI64IntegerAttr(*spec.window) : nullptr;
  const auto cap = spec.softcap ? f32(graph, *spec.softcap) : nullptr;
  return graph.addLike<hir::AttentionOp>(queries, graph.rows(), queries.ir, cache.ir, window, cap,
                                         spec.lookAhead, relative);
}

Value position(const Scope &norm, Value heads, const AttentionSpec &spec) {
  if (spec.headNorm)
    heads = rmsNorm(norm, heads, *spec.headNorm, spec.headSize);
  return rope(heads, spec.frequencies, spec.headSize);
}

Value selfAttention(const Scope &scope, Value x, const AttentionSpec &spec) {
  const auto project = [&](std::string_view name, int64_t heads) {
    return linear(scope / name, x, heads * spec.headSize, spec.bias);
  };
  Value queries = project("q_proj", spec.heads);
  Value keys = project("k_proj", spec.kvHeads);
  const Value values = project("v_proj", spec.kvHeads);
  queries = position(scope / "q_norm", queries, spec) * spec.queryScale;
  keys = position(scope / "k_norm", keys, spec);
  const Value mixed = attend(queries, cache(keys, values, spec), spec);
  return linear(scope / "o_proj", mixed, x.width(), spec.bias);
}

} // namespace rlxc::models
