#include "compiler/codegen/cpu/FloatProduct.h"

#include "compiler/codegen/Math.h"

using namespace rlxc::ir;
using rlxc::hir::Encoding;

namespace rlxc::cpu {
namespace {

/// One of the two bf16 numbers in each 32-bit lane, as f32.
Val halfOfPairs(Val pairs, int which) {
  return bitcast(which == 0 ? pairs << 16 : pairs & -0x10000, f32[pairs.lanes()]);
}

} // namespace

Val narrowFloats(Val numbers, Encoding encoding) {
  if (encoding == Encoding::F32)
    return numbers;
  return encoding == Encoding::F16 ? toF16(numbers) : toBf16(numbers);
}

void FloatProduct::encodeInput(Val row, Val first, int64_t count, int64_t width,
                               const RowReader &read) const {
  auto put = [&](Val column, Val numbers) {
    store(row + column * inputNumberBytes(), usesDot() ? toBf16(numbers) : numbers);
  };
  forEachVector(count, machine_.lanes,
                [&](Val offset, int lanes) { put(first + offset, read(first + offset, lanes)); });
  if (width % layout_.unitDepth != 0)
    when(equal(first + count, width), [&] { put(width, 0.0); });
}

void FloatProduct::decodeColumn(Val panel, Val column, int64_t depth, Val out) const {
  loop(depth, [&](Val index) {
    const Val address = panel + layout_.floatOffset(index, column);
    if (encoding_ == Encoding::F32)
      return store(out + index * 4, load(address, f32));
    const Val bits = load(address, i16);
    store(out + index * 4, encoding_ == Encoding::F16 ? fromF16(bits) : fromBf16(bits));
  });
}

int FloatProduct::unitsPerTurn() const {
  return (usesDot() ? 2 : 4) / stepsPerUnit();
}

int64_t FloatProduct::blockUnits() const {
  // Wide machines have larger caches, and a tile that covers the whole panel.
  return (machine_.lanes == 16 ? 512 : 256) / stepsPerUnit();
}

double FloatProduct::bulkTurnsPerUnit() const {
  return double{kPanelColumns} / (tileVectors(kTileRows) * machine_.lanes) / unitsPerTurn();
}

int64_t FloatProduct::stagedUnitBytes() const {
  const bool wholePanel = tileVectors(kTileRows) * machine_.lanes == kPanelColumns;
  if (wholePanel && (usesDot() || encoding_ == Encoding::F32))
    return 0;
  return layout_.unitDepth * kSumsRowBytes;
}

/// A staged block holds f32 weights, in strips as wide as a bulk tile.
Val FloatProduct::stagedAddress(Val staged, Val firstColumn, Val unit, int step) const {
  const int64_t stripBytes = tileVectors(kTileRows) * machine_.lanes * 4;
  return staged + (firstColumn * (blockUnits() * stepsPerUnit() * 4) +
                   (unit * stepsPerUnit() + step) * stripBytes);
}

void FloatProduct::stage(Val weights, Val units, Val staged) const {
  const int strip = tileVectors(kTileRows) * machine_.lanes;
  loop(units, [&](Val unit) {
    for (int column = 0; column < kPanelColumns; column += machine_.lanes)
      for (int step = 0; step < stepsPerUnit(); ++step)
        store(stagedAddress(staged, column / strip * strip, unit, step) + column % strip * 4,
              loadWeights(weights + unit * layout_.unitBytes, column, step));
  });
}

Val FloatProduct::loadWeights(Val unit, Val column, int step) const {
  const int lanes = machine_.lanes;
  const Val address = unit + layout_.floatOffset<Val>(0, column);
  if (encoding_ == Encoding::F16)
    return fromF16(load(address, i16[lanes]));
  if (encoding_ == Encoding::BF16 && !usesDot())
    return halfOfPairs(load(address, i32[lanes]), step);
  return load(address, f32[lanes]);
}

/// For the dot instruction, each f32 lane of `weights` and `inputs` is really two bf16 numbers.
Val FloatProduct::accumulate(Val sums, Val weights, Val inputs) const {
  const int lanes = machine_.lanes;
  if (!usesDot())
    return mulAdd(weights, inputs, sums);
  if (machine_.has("avx512bf16"))
    return intrinsic("llvm.x86.avx512bf16.dpbf16ps.512", f32[lanes],
                     {sums, bitcast(weights, bf16[2 * lanes]), bitcast(inputs, bf16[2 * lanes])});
  // What that instruction does, so that any processor can check this schedule.
  for (const int which : {1, 0})
    sums = mulAdd(halfOfPairs(bitcast(weights, i32[lanes]), which),
                  halfOfPairs(bitcast(inputs, i32[lanes]), which), sums);
  return sums;
}

void FloatProduct::addUnit(const Tile &tile, Val firstColumn, Val unit, Vals &sums) const {
  const int lanes = machine_.lanes;
  const int vectors = tileVectors(tile.rows);
  for (int step = 0; step < stepsPerUnit(); ++step) {
    auto weightsAt = [&](int vector) {
      if (tile.bulk && stagedUnitBytes() > 0)
        return load(stagedAddress(tile.weights, firstColumn, unit, step) + vector * lanes * 4,
                    f32[lanes]);
      return loadWeights(tile.weights + unit * layout_.unitBytes, firstColumn + vector * lanes,
                         step);
    };
    auto inputAt = [&](int row) {
      const Val start = tile.input + row * tile.inputStride;
      return splat(load(start + (unit * inputUnitBytes() + step * 4), f32), f32[lanes]);
    };
    // The operand of which there are fewer stays in registers, and the other passes through.
    const bool holdInputs = tile.rows < vectors;
    Vals held;
    for (int index = 0; index < std::min(tile.rows, vectors); ++index)
      held.push_back(holdInputs ? inputAt(index) : weightsAt(index));
    for (int outer = 0; outer < std::max(tile.rows, vectors); ++outer) {
      const Val passing = holdInputs ? weightsAt(outer) : inputAt(outer);
      for (int inner = 0; inner < std::ssize(held); ++inner) {
        Val &sum = sums[holdInputs ? inner * vectors + outer : outer * vectors + inner];
        sum = holdInputs ? accumulate(sum, passing, held[inner])
                         : accumulate(sum, held[inner], passing);
      }
    }
  }
}

void FloatProduct::emitTile(const Tile &tile) const {
  const int lanes = machine_.lanes;
  const int vectors = tileVectors(tile.rows);
  const int strip = vectors * lanes;
  loop(0, kPanelColumns, strip, {tile.ahead}, [&](Val firstColumn, const Vals &ahead) {
    auto addressOf = [&](int sum) {
      return tile.sums + firstColumn * 4 +
             (sum / vectors * kSumsRowBytes + sum % vectors * lanes * 4);
    };
    Vals state;
    for (int sum = 0; sum < tile.rows * vectors; ++sum)
      state.push_back(select(tile.isFirst, 0.0, load(addressOf(sum), f32[lanes])));
    state.push_back(ahead[0]);

    auto sweep = [&](Val begin, Val end, int units) {
      state = loop(begin, end, units, state, [&](Val unit, Vals next) {
        const int64_t bytes = units * layout_.unitBytes * strip / kPanelColumns;
        next.back() = prefetchAhead(tile, next.back(), bytes);
        for (int index = 0; index < units; ++index)
          addUnit(tile, firstColumn, unit + index, next);
        return next;
      });
    };
    const Val whole = tile.units / unitsPerTurn() * unitsPerTurn();
    sweep(0, whole, unitsPerTurn());
    sweep(whole, tile.units, 1);

    for (int sum = 0; sum < tile.rows * vectors; ++sum)
      store(addressOf(sum), state[sum]);
    return Vals{state.back()};
  });
}

} // namespace rlxc::cpu
