#pragma once

#include "compiler/codegen/cpu/Product.h"
#include "compiler/weights/IntegerFormat.h"

namespace rlxc::cpu {

/// Multiplies a group of numbers, which are spread over vectors, by the Hadamard matrix.
void rotate(Vals &group);

/// How a machine quantizes the rows that it multiplies by an integer format. Each group is
///
///     signed bytes, their f32 scale, [the f32 sum of their values], a start for each chain
///
/// x86 multiplies by unsigned bytes, the levels plus a zero point. A chain's integer sums start
/// from minus the zero point times the inputs, so they end as if the levels had been signed. In 16
/// bits they may wrap around on the way, and only the end has to be in range.
class IntegerInput {
public:
  IntegerInput(const Machine &machine, const IntegerFormat &format);

  /// Whether sums are 16 bits wide until the end of each chain.
  bool hasShortSums() const { return shortSums_; }
  int chainDepth() const { return shortSums_ ? format_.chainDepth : format_.groupDepth; }
  /// What is added to a level to make the byte that the machine multiplies by.
  int levelBias() const { return levelBias_; }
  int64_t groupBytes() const { return startOffset(levelBias_ != 0 ? chains() : 0); }

  /// Quantizes a group's numbers, given as whole vectors.
  void encode(Vals numbers, Val group) const;
  Vals decode(Val group) const;

  // These repeat what they read across a register.
  Val loadStep(Val group, int step) const;
  Val loadScale(Val group) const;
  Val loadSum(Val group) const;
  Val loadStart(Val group, int chain) const;

private:
  int chains() const { return format_.groupDepth / chainDepth(); }
  int64_t scaleOffset() const { return format_.groupDepth; }
  int64_t sumOffset() const { return scaleOffset() + 4; }
  int64_t startOffset(int chain) const {
    return sumOffset() + (format_.hasBase ? 4 : 0) + chain * 4;
  }

  Val chooseScale(const Vals &numbers) const;
  Val sumChain(const Vals &vectors, int chain) const;

  const Machine &machine_;
  const IntegerFormat &format_;
  bool shortSums_;
  int levelBias_;
  /// The greatest norm that the bytes of one short sum may have before rounding; 0 for any.
  double normLimit_ = 0;
};

} // namespace rlxc::cpu
