#include "compiler/codegen/cpu/Product.h"

#include "compiler/codegen/cpu/Instructions.h"

using namespace rlxc::ir;

namespace rlxc::cpu {
namespace {

constexpr int64_t kLineBytes = rlx::abi::kAlignment;
/// Up to this many rows, memory is the limit, and unpacking weights once for all tiles loses.
constexpr int kFewRows = 2 * Product::kTileRows;
/// With few rows, tiles go over a block this size several times while it is in the L1 cache.
constexpr int64_t kFewBlockBytes = 8 << 10;
/// How far the stream of weights is prefetched beyond the bytes in use.
constexpr int64_t kStreamDistance = 2 << 10;
/// A bulk tile issues a prefetch for each so many bytes of the panel that it uses.
constexpr int64_t kBulkBytesPerPrefetch = 128;

} // namespace

void forEachVector(int64_t count, int lanes, llvm::function_ref<void(Val, int)> body) {
  const int64_t whole = count / lanes * lanes;
  if (whole > 0)
    loop(0, whole, lanes, [&](Val offset) { body(offset, lanes); });
  if (whole < count)
    body(whole, count - whole);
}

Val sumOver(int64_t count, int lanes, llvm::function_ref<Val(Val, Val, int)> add) {
  const int64_t whole = count / lanes * lanes;
  Val sums = loop(0, whole, lanes, {splat(0.0, f32[lanes])}, [&](Val offset, const Vals &soFar) {
    return Vals{add(soFar[0], offset, lanes)};
  })[0];
  if (whole < count)
    sums = add(sums, whole, count - whole);
  return reduce(sums, std::plus<>());
}

int64_t Product::inputRowBytes(int64_t depth) const {
  // An odd number of lines keeps a tile's rows in different sets of the cache.
  return (llvm::divideCeil(layout_.units(depth) * inputUnitBytes(), kLineBytes) | 1) * kLineBytes;
}

int Product::tileVectors(int rows) const {
  const int forSums = machine_.registers * 3 / 4;
  return std::min<int>(kPanelColumns / machine_.lanes, llvm::bit_floor<unsigned>(forSums / rows));
}

void Product::forEachStrip(const Tile &tile, llvm::function_ref<Val(Val, Val)> body) const {
  const int strip = stripColumns(tile.shape());
  if (strip == kPanelColumns) {
    body(0, tile.ahead);
    return;
  }
  loop(tile.beginColumn / strip * strip, tile.endColumn, strip, {tile.ahead},
       [&](Val firstColumn, const Vals &ahead) { return Vals{body(firstColumn, ahead[0])}; });
}

Val Product::sumsAddress(const Tile &tile, Val firstColumn, int index) const {
  const int vectors = tileVectors(tile.shape());
  return tile.sums + firstColumn * 4 +
         (index / vectors * kSumsRowBytes + index % vectors * machine_.lanes * 4);
}

void Product::addOuterProduct(const Tile &tile, Vals &sums, llvm::function_ref<Val(int)> input,
                              llvm::function_ref<Val(int)> weights,
                              llvm::function_ref<Val(Val, Val, Val)> add) const {
  // The operand of which there are fewer stays in registers, and the other passes through.
  const int rows = tile.rows;
  const int vectors = tileVectors(tile.shape());
  const bool holdInputs = rows < vectors;
  Vals held;
  for (int index = 0; index < std::min(rows, vectors); ++index)
    held.push_back(holdInputs ? input(index) : weights(index));
  for (int outer = 0; outer < std::max(rows, vectors); ++outer) {
    const Val passing = holdInputs ? weights(outer) : input(outer);
    for (int inner = 0; inner < std::ssize(held); ++inner) {
      Val &sum = sums[holdInputs ? inner * vectors + outer : outer * vectors + inner];
      sum = pin(machine_,
                holdInputs ? add(sum, passing, held[inner]) : add(sum, held[inner], passing));
    }
  }
}

Val Product::prefetchAhead(const Tile &tile, Val ahead, int64_t bytes) {
  if (tile.bulk) {
    for (int64_t offset = 0; offset < bytes; offset += kBulkBytesPerPrefetch) {
      prefetch(ahead, Keep::InL2);
      ahead = ahead + tile.aheadStep;
    }
    return ahead;
  }
  for (int64_t offset = 0; offset < bytes; offset += kLineBytes)
    prefetch(ahead + offset, Keep::InL1);
  return ahead + bytes;
}

std::string Product::routineName(const llvm::Twine &what) const {
  return (hir::stringifyEncoding(encoding_) + "." + what).str();
}

void Product::multiply(const Operands &o) const {
  const Vals arguments = {o.input, o.inputStride, o.rows,        o.panel,    o.units,
                          o.sums,  o.scratch,     o.beginColumn, o.endColumn};
  callRoutine(routineName("multiply"), arguments, [&](const Vals &p) {
    const Operands operands{p[0], p[1], p[2], p[3], p[4], p[5], p[6], p[7], p[8]};
    when(
        operands.rows <= kFewRows, [&] { multiplyFew(operands); }, [&] { multiplyMany(operands); });
  });
}

int64_t Product::scratchBytes() const { return std::max(stagedBlockBytes(), 2 * kStreamSumsBytes); }

void Product::stream(const Operands &o, const Streams &s) const {
  const Vals arguments = {o.input,   o.inputStride, o.panel,  o.units,        o.sums,
                          o.scratch, s.count,       s.panels, s.prefetchBytes};
  for (int rows = 1; rows <= kStreamRows; ++rows)
    when(equal(o.rows, rows), [&] {
      callRoutine(routineName("stream" + llvm::Twine(rows)), arguments, [&](const Vals &p) {
        const Operands operands{p[0], p[1], rows, p[2], p[3], p[4], p[5]};
        // Weights of under a byte take longer to use, which leaves fewer loads in flight.
        const bool dense = layout_.unitBytes < layout_.unitDepth * kPanelColumns;
        const Streams streams{p[6], p[7], p[8] * (dense ? 4 : 1)};
        // Another core has just written part of the input. Met one by one, each line would stall.
        loop(0, operands.inputStride * rows, kLineBytes,
             [&](Val offset) { prefetch(operands.input + offset, Keep::InL1); });
        // The prefetches along the way start only at their distance.
        loop(0, streams.prefetchBytes, kLineBytes, [&](Val offset) {
          loop(streams.count, [&](Val index) {
            prefetch(load(streams.panels + index * 8, ptr) + offset, Keep::InL1);
          });
        });
        loop(0, streams.count * (rows * kSumsRowBytes), machine_.lanes * 4,
             [&](Val offset) { store(operands.sums + offset, splat(0.0, f32[machine_.lanes])); });
        when(0 < streams.count, [&] { emitStreams(rows, operands, streams); });
      });
    });
}

void Product::forEachStream(int rows, const Streams &streams, Val offset, int64_t bytes,
                            llvm::function_ref<void(Val, Val, int)> body) const {
  const int vectors = kPanelColumns / machine_.lanes;
  loop(streams.count, [&](Val index) {
    const Val panel = load(streams.panels + index * 8, ptr);
    int64_t fetched = 0;
    for (int vector = 0; vector < vectors; ++vector) {
      // In bursts, prefetches upset the processor's own.
      for (; fetched < bytes * (vector + 1) / vectors; fetched += kLineBytes)
        prefetch(panel + (streams.prefetchBytes + offset) + fetched, Keep::InL1);
      body(panel, index * (rows * kSumsRowBytes) + vector * machine_.lanes * 4, vector);
    }
  });
}

Product::Tile Product::tileAt(const Operands &operands, Val row, Val unit, Val units) const {
  const Val weights = operands.panel + unit * layout_.unitBytes;
  return {.input = operands.input + (row * operands.inputStride + unit * inputUnitBytes()),
          .inputStride = operands.inputStride,
          .weights = weights,
          .units = units,
          .sums = operands.sums + row * kSumsRowBytes,
          .isFirst = equal(unit, 0),
          .ahead = weights,
          .aheadStep = 0,
          .beginColumn = operands.beginColumn,
          .endColumn = operands.endColumn};
}

void Product::multiplyFew(const Operands &operands) const {
  // Rows that fit in one tile with all 64 columns take the panel in one pass.
  int onePassRows = 0;
  while (onePassRows < kTileRows && stripColumns(onePassRows + 1) == kPanelColumns)
    ++onePassRows;
  const Val onePass = operands.rows <= onePassRows;
  const int64_t blockUnits = std::max<int64_t>(1, kFewBlockBytes / layout_.unitBytes);
  const Val step = select(onePass, operands.units, blockUnits);
  const Val distance = select(onePass, 0, blockUnits * layout_.unitBytes) + kStreamDistance;
  const Val tileRows = ceilDiv(operands.rows, ceilDiv(operands.rows, kTileRows));
  loop(0, operands.units, step, [&](Val unit) {
    loop(0, operands.rows, tileRows, [&](Val row) {
      Tile tile = tileAt(operands, row, unit, min(step, operands.units - unit));
      tile.ahead = tile.weights + distance;
      callTileOf(min(tileRows, operands.rows - row), tile);
    });
  });
}

void Product::multiplyMany(const Operands &operands) const {
  const Val tiles = operands.rows / kTileRows;
  const Val step = ceilDiv(operands.units, ceilDiv(operands.units, blockUnits()));
  // The tiles share the prefetching of the next block, so that memory works evenly beside them.
  const Val aheadStep = min(ceilDiv(kBulkBytesPerPrefetch, tiles), kLineBytes);
  loop(0, operands.units, step, [&](Val unit) {
    const Val units = min(step, operands.units - unit);
    const Val weights = operands.panel + unit * layout_.unitBytes;
    const Val blockBytes = units * layout_.unitBytes;
    if (stagedUnitBytes() > 0)
      stage(weights, units, operands.scratch);
    const Val share = blockBytes / tiles;
    loop(tiles, [&](Val index) {
      Tile tile = tileAt(operands, index * kTileRows, unit, units);
      tile.rows = kTileRows;
      tile.bulk = true;
      if (stagedUnitBytes() > 0)
        tile.weights = operands.scratch;
      tile.ahead = weights + (blockBytes + index * share);
      tile.aheadStep = aheadStep;
      callTile(tile);
    });
    when(tiles * kTileRows < operands.rows, [&] {
      Tile tile = tileAt(operands, tiles * kTileRows, unit, units);
      tile.bulk = stagesForRest();
      if (tile.bulk)
        tile.weights = operands.scratch;
      callTileOf(operands.rows % kTileRows, tile);
    });
  });
}

void Product::callTileOf(Val rows, Tile tile) const {
  for (tile.rows = 1; tile.rows <= kTileRows; ++tile.rows)
    when(equal(rows, tile.rows), [&] { callTile(tile); });
}

void Product::callTile(const Tile &t) const {
  const Vals arguments = {t.input,   t.inputStride, t.weights,   t.units,       t.sums,
                          t.isFirst, t.ahead,       t.aheadStep, t.beginColumn, t.endColumn};
  callRoutine(routineName((t.bulk ? "bulk" : "tile") + std::to_string(t.rows)), arguments,
              [&](const Vals &p) {
                emitTile(
                    {t.rows, t.bulk, p[0], p[1], p[2], p[3], p[4], p[5], p[6], p[7], p[8], p[9]});
              });
}

} // namespace rlxc::cpu
