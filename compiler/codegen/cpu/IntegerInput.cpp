#include "compiler/codegen/cpu/IntegerInput.h"

#include "compiler/codegen/Math.h"
#include "compiler/codegen/cpu/Instructions.h"

#include <cmath>

using namespace rlxc::ir;

namespace rlxc::cpu {
namespace {

constexpr int kGreatestInput = 127;

/// Combines as a tree, which keeps the chain of dependent instructions short.
Val combineAll(llvm::ArrayRef<Val> values, llvm::function_ref<Val(Val, Val)> combine) {
  if (values.size() == 1)
    return values.front();
  const Val first = combineAll(values.take_front(values.size() / 2), combine);
  return combine(first, combineAll(values.drop_front(values.size() / 2), combine));
}

Vals mapAll(const Vals &values, llvm::function_ref<Val(Val)> function) {
  Vals results;
  llvm::transform(values, std::back_inserter(results), function);
  return results;
}

} // namespace

void rotate(Vals &group) {
  const int lanes = group.front().lanes();
  for (int distance = 1; distance < lanes; distance *= 2) {
    const Val signs = fromLanes(f32[lanes], [&](int lane) { return lane & distance ? -1 : 1; });
    for (Val &vector : group)
      vector = mulAdd(vector, signs, partners(vector, distance));
  }
  for (size_t distance = 1; distance < group.size(); distance *= 2)
    for (size_t index = 0; index < group.size(); ++index)
      if ((index & distance) == 0) {
        const Val difference = group[index] - group[index + distance];
        group[index] = group[index] + group[index + distance];
        group[index + distance] = difference;
      }
}

IntegerInput::IntegerInput(const Machine &machine, const IntegerFormat &format)
    : machine_(machine), format_(format),
      shortSums_(!machine.int8Dot && format.chainDepth > IntegerFormat::kStepDepth),
      levelBias_(multipliesSignedBytes(machine) ? 0 : format.zeroPoint) {
  if (!shortSums_)
    return;
  const double root = std::sqrt(format.chainDepth / 2);
  const double levelsNorm = format.normLimit > 0
                                ? format.normLimit
                                : std::max(-format.lowestLevel(), format.highestLevel()) * root;
  // Rounding moves each input by a half; the rest is room for the f32 arithmetic of the scale.
  if (levelsNorm * kGreatestInput * root > INT16_MAX)
    normLimit_ = INT16_MAX / levelsNorm - root / 2 - 0.01;
}

/// Four lanes: the first two hold the total of a chain's first sum, and the others of its second.
Val IntegerInput::sumChain(const Vals &vectors, int chain) const {
  const size_t count = chainDepth() / machine_.lanes;
  const Val total = combineAll(llvm::ArrayRef(vectors).slice(chain * count, count), std::plus<>());
  const Val byPlace = foldTo(IntegerFormat::kStepDepth, total, std::plus<>());
  return byPlace + partners(byPlace, 1);
}

Val IntegerInput::chooseScale(const Vals &numbers) const {
  // Two products of a large unsigned byte saturate, unless their inputs' sum is in range too.
  const bool boundPairs = !machine_.int8Dot && format_.highestLevel() + levelBias_ > 128;
  const Vals magnitudes = mapAll(
      numbers, [&](Val x) { return boundPairs ? max(abs(x), abs(x + partners(x, 1))) : abs(x); });
  Val scale = foldTo(IntegerFormat::kStepDepth, combineAll(magnitudes, ir::max), ir::max) *
              (1.0 / kGreatestInput);
  if (normLimit_ > 0) {
    const Vals squares = mapAll(numbers, [](Val x) { return x * x; });
    Vals norms;
    for (int chain = 0; chain < chains(); ++chain)
      norms.push_back(sumChain(squares, chain));
    scale = max(scale, sqrt(combineAll(norms, ir::max)) * (1 / normLimit_));
  }
  // Above this floor the squares have not underflowed, and the inverse is finite.
  return max(reduce(scale, ir::max), 1e-20);
}

void IntegerInput::encode(Vals numbers, Val group) const {
  if (format_.rotated)
    rotate(numbers);
  const Val scale = chooseScale(numbers);
  const Val inverse = 1.0 / scale;
  const Vals integers = mapAll(numbers, [&](Val x) { return roundToInt(x * inverse); });
  storeAsBytes(machine_, group, integers);
  store(group + scaleOffset(), scale);
  if (format_.hasBase) {
    const Val sum = reduce(combineAll(integers, std::plus<>()), std::plus<>());
    store(group + sumOffset(), convert(sum, f32) * scale);
  }
  for (int chain = 0; levelBias_ != 0 && chain < chains(); ++chain) {
    const Val starts = sumChain(integers, chain) * -levelBias_;
    store(group + startOffset(chain), shortSums_ ? convert(permute(starts, starts, {0, 2}), i16)
                                                 : lane(starts, 0) + lane(starts, 2));
  }
}

Vals IntegerInput::decode(Val group) const {
  const Val scale = loadScale(group) * (format_.rotated ? 1.0 / format_.groupDepth : 1.0);
  Vals numbers;
  for (int first = 0; first < format_.groupDepth; first += machine_.lanes)
    numbers.push_back(convert(load(group + first, i8[machine_.lanes]), f32) * scale);
  if (format_.rotated)
    rotate(numbers);
  return numbers;
}

Val IntegerInput::loadStep(Val group, int step) const {
  const Val bytes = load(group + step * IntegerFormat::kStepDepth, i32);
  return bitcast(splat(bytes, i32[machine_.lanes]), i8[4 * machine_.lanes]);
}

Val IntegerInput::loadScale(Val group) const {
  return splat(load(group + scaleOffset(), f32), f32[machine_.lanes]);
}

Val IntegerInput::loadSum(Val group) const {
  return splat(load(group + sumOffset(), f32), f32[machine_.lanes]);
}

Val IntegerInput::loadStart(Val group, int chain) const {
  const Val start =
      splat(levelBias_ != 0 ? load(group + startOffset(chain), i32) : 0, i32[machine_.lanes]);
  return shortSums_ ? bitcast(start, i16[2 * machine_.lanes]) : start;
}

} // namespace rlxc::cpu
