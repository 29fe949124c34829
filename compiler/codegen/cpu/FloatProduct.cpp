#include "compiler/codegen/cpu/FloatProduct.h"

#include "compiler/codegen/Math.h"
#include "compiler/codegen/cpu/Instructions.h"

using namespace rlxc::ir;
using rlxc::hir::Encoding;

namespace rlxc::cpu {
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

void FloatProduct::decodeInput(Val row, int64_t width, Val out) const {
  forEachVector(width, machine_.lanes, [&](Val column, int lanes) {
    const Val address = row + column * inputNumberBytes();
    store(out + column * 4,
          usesDot() ? fromBf16(load(address, i16[lanes])) : load(address, f32[lanes]));
  });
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

int FloatProduct::unitsPerTurn() const { return (usesDot() ? 2 : 4) / stepsPerUnit(); }

int64_t FloatProduct::blockUnits() const { return 512 / stepsPerUnit(); }

int64_t FloatProduct::stagedUnitBytes() const {
  if (stripColumns(kTileRows) == kPanelColumns && (usesDot() || encoding_ == Encoding::F32))
    return 0;
  return layout_.unitDepth * kSumsRowBytes;
}

/// A staged block holds f32 weights, in strips as wide as a bulk tile.
Val FloatProduct::stagedAddress(Val staged, Val firstColumn, Val unit, int step) const {
  const int64_t stripBytes = stripColumns(kTileRows) * 4;
  return staged + (firstColumn * (blockUnits() * stepsPerUnit() * 4) +
                   (unit * stepsPerUnit() + step) * stripBytes);
}

void FloatProduct::stage(Val weights, Val units, Val staged) const {
  const int strip = stripColumns(kTileRows);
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

Val FloatProduct::loadInput(Val row, Val unit, int step) const {
  return splat(load(row + (unit * inputUnitBytes() + step * 4), f32), f32[machine_.lanes]);
}

Val FloatProduct::accumulate(Val sums, Val weights, Val inputs) const {
  return usesDot() ? dotBf16(machine_, sums, weights, inputs) : mulAdd(weights, inputs, sums);
}

void FloatProduct::addUnit(const Tile &tile, Val firstColumn, Val unit, Vals &sums) const {
  const int lanes = machine_.lanes;
  for (int step = 0; step < stepsPerUnit(); ++step) {
    auto weightsAt = [&](int vector) {
      if (tile.bulk && stagedUnitBytes() > 0)
        return load(stagedAddress(tile.weights, firstColumn, unit, step) + vector * lanes * 4,
                    f32[lanes]);
      return loadWeights(tile.weights + unit * layout_.unitBytes, firstColumn + vector * lanes,
                         step);
    };
    auto inputAt = [&](int row) {
      return loadInput(tile.input + row * tile.inputStride, unit, step);
    };
    addOuterProduct(tile, sums, inputAt, weightsAt,
                    std::bind_front(&FloatProduct::accumulate, this));
  }
}

void FloatProduct::emitStreams(int rows, const Operands &operands, const Streams &streams) const {
  const int lanes = machine_.lanes;
  auto sweep = [&](Val begin, Val end, int units) {
    loop(begin, end, units, [&](Val unit) {
      const int steps = units * stepsPerUnit();
      Vals inputs;
      for (int row = 0; row < rows; ++row)
        for (int step = 0; step < steps; ++step)
          inputs.push_back(loadInput(operands.input + row * operands.inputStride,
                                     unit + step / stepsPerUnit(), step % stepsPerUnit()));
      auto addVector = [&](Val panel, Val sums, int vector) {
        Vals weights;
        for (int step = 0; step < steps; ++step)
          weights.push_back(loadWeights(panel + (unit + step / stepsPerUnit()) * layout_.unitBytes,
                                        vector * lanes, step % stepsPerUnit()));
        for (int row = 0; row < rows; ++row) {
          const Val address = operands.sums + sums + row * kSumsRowBytes;
          Val sum = load(address, f32[lanes]);
          for (int step = 0; step < steps; ++step)
            sum = accumulate(sum, weights[step], inputs[row * steps + step]);
          store(address, sum);
        }
      };
      forEachStream(rows, streams, unit * layout_.unitBytes, units * layout_.unitBytes, addVector);
    });
  };
  const int units = kStreamTurnBytes / layout_.unitBytes;
  const Val whole = operands.units / units * units;
  sweep(0, whole, units);
  if (units > 1)
    sweep(whole, operands.units, 1);
}

void FloatProduct::emitTile(const Tile &tile) const {
  const int lanes = machine_.lanes;
  const int vectors = tileVectors(tile.rows);
  const int strip = stripColumns(tile.rows);
  forEachStrip(tile, [&](Val firstColumn, Val ahead) {
    auto addressOf = [&](int sum) { return sumsAddress(tile, firstColumn, sum); };
    Vals state;
    for (int sum = 0; sum < tile.rows * vectors; ++sum)
      state.push_back(select(tile.isFirst, 0.0, load(addressOf(sum), f32[lanes])));
    state.push_back(ahead);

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
    return state.back();
  });
}

} // namespace rlxc::cpu
