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
};

/// For each row, its token's row of the table.
Value embedding(const Scope &scope, int64_t vocabulary, int64_t width);
Value linear(const Scope &scope, Value x, int64_t width, bool bias = false);
/// Normalises in pieces of `piece` columns, by default the whole row.
Value rmsNorm(const Scope &scope, Value x, const NormSpec &spec, std::optional<int64_t> piece = {});
Value activate(Activation kind, Value x);
Value softcap(Value x, double cap);
Value rope(Value x, llvm::ArrayRef<float> frequencies, int64_t headSize);
Value gatedMlp(const Scope &scope, Value x, const MlpSpec &spec);
/// Causal grouped-query attention with a cache of its own.
Value selfAttention(const Scope &scope, Value x, const AttentionSpec &spec);

} // namespace rlxc::models
