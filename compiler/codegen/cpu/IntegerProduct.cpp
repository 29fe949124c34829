#include "compiler/codegen/cpu/IntegerProduct.h"

#include "compiler/codegen/Math.h"
#include "compiler/codegen/cpu/Instructions.h"

using namespace rlxc::ir;

namespace rlxc::cpu {
namespace {

/// Moves a field of each byte to bit `to`, and clears the other bits. x86 cannot shift bytes.
Val extract(Val words, IntegerFormat::Field field, int to) {
  if (field.count == 8)
    return words;
  const Val moved = field.shift > to ? words >> (field.shift - to) : words << (to - field.shift);
  return moved & 0x01010101 * (((1 << field.count) - 1) << to);
}

} // namespace

void IntegerProduct::encodeInput(Val row, Val first, int64_t count, int64_t /*width*/,
                                 const RowReader &read) const {
  const int lanes = machine_.lanes;
  // Only a row's last group can be partial, and it is filled up with zeros.
  forEachVector(count, format_.groupDepth, [&](Val offset, int present) {
    // Reading several registers at once interleaves the long chains of fused ops such as GELU.
    const int wide = std::min(4 * lanes, format_.groupDepth);
    Vals numbers;
    for (int done = 0; done < format_.groupDepth; done += wide) {
      const Val some = done < present ? read(first + offset + done, std::min(wide, present - done))
                                      : splat(0.0, f32[wide]);
      for (int part = 0; part < wide; part += lanes)
        numbers.push_back(lanesOf(some, part, lanes));
    }
    input_.encode(numbers, row + (first + offset) / format_.groupDepth * input_.groupBytes());
  });
}

void IntegerProduct::decodeInput(Val row, int64_t width, Val out) const {
  loop(llvm::divideCeil(width, format_.groupDepth), [&](Val group) {
    const Vals numbers = input_.decode(row + group * input_.groupBytes());
    for (const auto [index, vector] : llvm::enumerate(numbers))
      store(out + (group * format_.groupDepth + index * machine_.lanes) * 4, vector);
  });
}

IntegerProduct::Weights IntegerProduct::fromPanel(Val panel, Val group, Val firstColumn,
                                                  bool single) const {
  const int lanes = machine_.lanes;
  const Val unit = panel + group / format_.groupsPerUnit() * format_.unitBytes();
  const Val body =
      unit + (group % format_.groupsPerUnit() * format_.groupBytes() + format_.headerBytes());
  auto read = [=](Val array, Type type, int vector) {
    const Val address = array + firstColumn * (type.bits / 8) + vector * lanes * type.bits / 8;
    return single ? splat(load(address, type), type[lanes]) : load(address, type[lanes]);
  };
  auto bytes = [=, this](int vector, int step) {
    const IntegerFormat::Field low = format_.lowField(step);
    const IntegerFormat::Field high = format_.highField(step);
    Val words = extract(read(body + low.offset, i32, vector), low, 0);
    if (high.count > 0)
      words = words | extract(read(body + high.offset, i32, vector), high, 4);
    const Val codes = bitcast(words, i8[4 * lanes]);
    if (format_.table.empty())
      return codes + (input_.levelBias() - format_.zeroPoint);
    return lookUpBytes(machine_, codes,
                       [&](int code) { return format_.level(code) + input_.levelBias(); });
  };
  auto floats = [=, this](int64_t offset, int64_t factorsOffset) {
    return [=, this](int vector) {
      const Val bits = read(unit + offset, i16, vector);
      const Val numbers = format_.rotated ? fromBf16(bits) : fromF16(bits);
      if (!format_.hasFactors())
        return numbers;
      return numbers * convert(read(body + factorsOffset, i8, vector), f32);
    };
  };
  return {bytes, floats(0, 0),
          floats(IntegerFormat::kBasesOffset, IntegerFormat::kBaseFactorsOffset)};
}

void IntegerProduct::decodeColumn(Val panel, Val column, int64_t depth, Val out) const {
  constexpr int kStepDepth = IntegerFormat::kStepDepth;
  loop(llvm::divideCeil(depth, format_.groupDepth), [&](Val group) {
    const Weights weights = fromPanel(panel, group, column, /*single=*/true);
    Vals numbers;
    for (int step = 0; step < format_.steps(); ++step) {
      const Val levels = lanesOf(weights.bytes(0, step), 0, kStepDepth) - input_.levelBias();
      numbers.push_back(convert(levels, f32) * lane(weights.scales(0), 0));
      if (format_.hasBase)
        numbers.back() = numbers.back() + lane(weights.bases(0), 0);
    }
    if (format_.rotated)
      rotate(numbers);
    for (int step = 0; step < format_.steps(); ++step)
      store(out + (group * format_.groupDepth + step * kStepDepth) * 4, numbers[step]);
  });
}

int64_t IntegerProduct::blockUnits() const { return 2048 / format_.unitDepth; }

int64_t IntegerProduct::stagedUnitBytes() const {
  if (stripColumns(kTileRows) == kPanelColumns && format_.bits == 8)
    return 0;
  return format_.groupsPerUnit() * stagedSlots() * IntegerFormat::kPlaneBytes;
}

/// A staged block is cut into strips as wide as a bulk tile. For each group, a strip has slots of
/// 32 bits a column: the bytes of each step, then the scales, then any bases.
Val IntegerProduct::stagedAddress(Val staged, Val group, Val firstColumn, int slot,
                                  int vector) const {
  const int64_t slotBytes = stripColumns(kTileRows) * 4;
  return staged +
         (firstColumn * (stagedBlockBytes() / kPanelColumns) +
          group * (stagedSlots() * slotBytes)) +
         (slot * slotBytes + vector * machine_.lanes * 4);
}

void IntegerProduct::stage(Val weights, Val units, Val staged) const {
  loop(units * format_.groupsPerUnit(), [&](Val group) {
    loop(0, kPanelColumns, stripColumns(kTileRows), [&](Val firstColumn) {
      const Weights from = fromPanel(weights, group, firstColumn);
      for (int vector = 0; vector < tileVectors(kTileRows); ++vector) {
        for (int step = 0; step < format_.steps(); ++step)
          store(stagedAddress(staged, group, firstColumn, step, vector), from.bytes(vector, step));
        store(stagedAddress(staged, group, firstColumn, format_.steps(), vector),
              from.scales(vector));
        if (format_.hasBase)
          store(stagedAddress(staged, group, firstColumn, format_.steps() + 1, vector),
                from.bases(vector));
      }
    });
  });
}

IntegerProduct::Weights IntegerProduct::fromStage(Val staged, Val group, Val firstColumn) const {
  auto read = [=, this](int slot, int vector, Type type) {
    return load(stagedAddress(staged, group, firstColumn, slot, vector), type);
  };
  const int lanes = machine_.lanes;
  return {[=](int vector, int step) { return read(step, vector, i8[4 * lanes]); },
          [=, this](int vector) { return read(format_.steps(), vector, f32[lanes]); },
          [=, this](int vector) { return read(format_.steps() + 1, vector, f32[lanes]); }};
}

Val IntegerProduct::accumulate(Val sums, Val bytes, Val inputs) const {
  return input_.hasShortSums() ? dotBytePairs(machine_, sums, bytes, inputs)
                               : dotBytes(machine_, sums, bytes, inputs);
}

Val IntegerProduct::widen(Val sums) const {
  return input_.hasShortSums() ? widenPairs(machine_, sums) : sums;
}

void IntegerProduct::addScaled(Val address, Val totals, Val scales, Val bases,
                               Val inputGroup) const {
  Val sums = mulAdd(convert(totals, f32), scales * input_.loadScale(inputGroup),
                    load(address, f32[machine_.lanes]));
  if (format_.hasBase)
    sums = mulAdd(bases, input_.loadSum(inputGroup), sums);
  store(address, sums);
}

/// The 32-bit sums of one group, for a strip.
Vals IntegerProduct::sumGroup(const Tile &tile, const Weights &weights,
                              llvm::function_ref<Val(int)> inputOf,
                              llvm::function_ref<void(int)> beforeStep) const {
  Vals totals;
  for (int chain = 0; chain < format_.steps() / chainSteps(); ++chain) {
    Vals sums;
    for (int row = 0; row < tile.rows; ++row)
      sums.insert(sums.end(), tileVectors(tile.shape()), input_.loadStart(inputOf(row), chain));
    for (int step = chain * chainSteps(); step < (chain + 1) * chainSteps(); ++step) {
      beforeStep(step);
      addOuterProduct(
          tile, sums, [&](int row) { return input_.loadStep(inputOf(row), step); },
          [&](int vector) { return weights.bytes(vector, step); },
          std::bind_front(&IntegerProduct::accumulate, this));
    }
    for (size_t index = 0; index < sums.size(); ++index) {
      sums[index] = widen(sums[index]);
      if (chain > 0)
        sums[index] = sums[index] + totals[index];
    }
    totals = sums;
  }
  return totals;
}

void IntegerProduct::emitTile(const Tile &tile) const {
  const int lanes = machine_.lanes;
  const int vectors = tileVectors(tile.shape());
  const int strip = stripColumns(tile.shape());
  const int64_t linesPerTurn = llvm::divideCeil(format_.unitBytes() * strip / kPanelColumns,
                                                format_.groupsPerUnit() * rlx::abi::kAlignment);
  forEachStrip(tile, [&](Val firstColumn, Val ahead) {
    when(tile.isFirst, [&] {
      for (int index = 0; index < tile.rows * vectors; ++index)
        store(sumsAddress(tile, firstColumn, index), splat(0.0, f32[lanes]));
    });
    auto addGroup = [&](Val group, const Vals &carried) {
      const Weights weights = tile.bulk && stagedUnitBytes() > 0
                                  ? fromStage(tile.weights, group, firstColumn)
                                  : fromPanel(tile.weights, group, firstColumn);
      auto inputOf = [&](int row) {
        return tile.input + row * tile.inputStride + group * input_.groupBytes();
      };
      // Prefetches are spread over the steps, so that they do not queue up.
      Val next = carried[0];
      const int stepsPerPrefetch = tile.bulk ? format_.steps() / 2 : 1;
      const Vals totals = sumGroup(tile, weights, inputOf, [&](int step) {
        auto linesBefore = [&](int index) { return linesPerTurn * index / format_.steps(); };
        const int64_t lines = linesBefore(step + stepsPerPrefetch) - linesBefore(step);
        if (step % stepsPerPrefetch == 0)
          next = prefetchAhead(tile, next, lines * rlx::abi::kAlignment);
      });
      for (int vector = 0; vector < vectors; ++vector) {
        const Val scales = weights.scales(vector);
        const Val bases = format_.hasBase ? weights.bases(vector) : Val();
        for (int row = 0; row < tile.rows; ++row) {
          const int index = row * vectors + vector;
          addScaled(sumsAddress(tile, firstColumn, index), totals[index], scales, bases,
                    inputOf(row));
        }
      }
      if (tile.bulk)
        return Vals{next};
      return Vals{carried[0] +
                  format_.unitBytes() * strip / (kPanelColumns * format_.groupsPerUnit())};
    };
    return loop(0, tile.units * format_.groupsPerUnit(), 1, {ahead}, addGroup)[0];
  });
}

void IntegerProduct::emitStreams(int rows, const Operands &operands, const Streams &streams) const {
  const int lanes = machine_.lanes;
  // Each stream in turn takes the steps of one plane. Between turns the sums of the open chain, and
  // the totals of a group's finished chains, wait in scratch memory.
  static_assert(IntegerFormat::kPlaneBytes == kStreamTurnBytes);
  const int turnSteps = 8 / format_.lowField(0).count;
  const int turns = format_.steps() / turnSteps;
  const int64_t groupBytes = format_.unitBytes() / format_.groupsPerUnit();
  const int64_t groupLines = llvm::divideCeil(groupBytes, rlx::abi::kAlignment);
  loop(operands.units * format_.groupsPerUnit(), [&](Val group) {
    auto inputOf = [&](int row) {
      return operands.input + row * operands.inputStride + group * input_.groupBytes();
    };
    for (int turn = 0; turn < turns; ++turn) {
      const auto steps = llvm::seq(turn * turnSteps, (turn + 1) * turnSteps);
      const int chain = turn * turnSteps / chainSteps();
      const bool startsChain = turn * turnSteps % chainSteps() == 0;
      const bool endsChain = (turn + 1) * turnSteps % chainSteps() == 0;
      const bool endsGroup = turn == turns - 1;
      Vals starts;
      std::vector<Vals> inputs(rows);
      for (int row = 0; row < rows; ++row) {
        starts.push_back(input_.loadStart(inputOf(row), chain));
        for (const int step : steps)
          inputs[row].push_back(input_.loadStep(inputOf(row), step));
      }

      auto addVector = [&](Val panel, Val offset, int vector) {
        const Weights weights = fromPanel(panel, group, 0);
        Vals bytes;
        for (const int step : steps)
          bytes.push_back(weights.bytes(vector, step));
        const Val scales = endsGroup ? weights.scales(vector) : Val();
        const Val bases = endsGroup && format_.hasBase ? weights.bases(vector) : Val();
        for (int row = 0; row < rows; ++row) {
          const Val open = operands.scratch + offset + row * kSumsRowBytes;
          const Val finished = open + kStreamSumsBytes;
          Val sums = startsChain ? starts[row] : load(open, starts[row].type());
          for (int step = 0; step < turnSteps; ++step)
            sums = accumulate(sums, bytes[step], inputs[row][step]);
          if (endsChain)
            sums = chain > 0 ? widen(sums) + load(finished, i32[lanes]) : widen(sums);
          if (endsGroup)
            addScaled(operands.sums + offset + row * kSumsRowBytes, sums, scales, bases,
                      inputOf(row));
          else
            store(endsChain ? finished : open, sums);
        }
      };
      auto bytesBefore = [&](int index) {
        return groupLines * index / turns * rlx::abi::kAlignment;
      };
      forEachStream(rows, streams, group * groupBytes + bytesBefore(turn),
                    bytesBefore(turn + 1) - bytesBefore(turn), addVector);
    }
  });
}

} // namespace rlxc::cpu
