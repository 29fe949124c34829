// The parts that model families are made of. Each takes the scope that holds its tensors, and
// knows the names that transformers gives them.

#pragma once

#include "models/Builder.h"

namespace rlxc::models {

using hir::Activation;

struct NormSpec {
  double epsilon = 0;
  /// Gemma stores each gain less one.
  bool addOne = false;
};

struct MlpSpec {
  int64_t width = 0;
  Activation activation = Activation::Silu;
  bool bias = false;
};

struct AttentionSpec {
  int64_t heads = 0;
  int64_t kvHeads = 0;
  int64_t headSize = 0;
  bool bias = false;
  double queryScale = 1;
  /// RoPE's angles for one step in position.
  std::vector<float> frequencies;
  /// Normalises each head of the queries and keys before RoPE.
  std::optional<NormSpec> headNorm;
  std::optional<int64_t> window;
  std::optional<double> softcap;
  /// Whether a row sees to the end of its span.
  bool lookAhead = false;
};

/// The matrices of all experts of a layer, each kind one below the other.
struct ExpertWeights {
  int64_t count;
  Value gate;
  Value up;
  Value down;
};

/// For each row, the row of the table that its `index` names.
Value embedding(Value table, hir::Index index = hir::Index::Token);
/// `given` where the caller gives a row values, and `otherwise` elsewhere.
Value splice(Value given, Value otherwise);
/// A constant vector as every row.
Value broadcast(Value vector);
Value slice(Value x, int64_t offset, int64_t width);
/// x · weightᵀ
Value matmul(Value x, Value weight);
Value linear(const Scope &scope, Value x, int64_t width, bool bias = false);
/// Normalises in pieces as long as `gain`.
Value rmsNorm(Value x, Value gain, double epsilon);
/// Normalises in pieces of `piece` columns, by default the whole row.
Value rmsNorm(const Scope &scope, Value x, const NormSpec &spec, std::optional<int64_t> piece = {});
/// Normalises in pieces as long as `gain`.
Value layerNorm(Value x, Value gain, double epsilon);
/// Over the whole row, with a gain and a bias.
Value layerNorm(const Scope &scope, Value x, double epsilon);
/// `least` and `most` are scalars.
Value clamp(Value x, Value least, Value most);
Value activate(Activation kind, Value x);
Value softcap(Value x, double cap);
/// On a `grid`, the first half of the frequencies go with a patch's x, and the rest with its y.
Value rope(Value x, llvm::ArrayRef<float> frequencies, int64_t headSize, bool grid = false);
Value gatedMlp(const Scope &scope, Value x, const MlpSpec &spec);
/// The gated MLPs of each row's chosen experts, summed by their shares.
Value mixExperts(Value x, Value routes, const ExpertWeights &weights, Activation activation);

/// A new cache that receives these keys and values.
Value cache(Value keys, Value values, const AttentionSpec &spec);
/// `queries` come scaled. For `relative`, see hir.attention.
Value attend(Value queries, Value cache, const AttentionSpec &spec, mlir::Value relative = {});
/// Applies the spec's norm, from `norm`, and then its RoPE to queries or keys.
Value position(const Scope &norm, Value heads, const AttentionSpec &spec);
/// Grouped-query attention with a cache of its own.
Value selfAttention(const Scope &scope, Value x, const AttentionSpec &spec);

} // namespace rlxc::models
