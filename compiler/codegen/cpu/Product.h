#pragma once

#include "compiler/codegen/Ir.h"
#include "compiler/codegen/cpu/Machine.h"
#include "compiler/weights/Layout.h"

#include <functional>

namespace rlxc::cpu {

using ir::Val;
using ir::Vals;

/// Gives `lanes` f32 numbers of a row, from `column` on.
using RowReader = std::function<Val(Val column, int lanes)>;

/// Calls `body` for whole vectors of `lanes`, then once for what is left of `count`.
void forEachVector(int64_t count, int lanes, llvm::function_ref<void(Val offset, int lanes)> body);

/// The same with a vector of `lanes` sums, which `add` updates. Gives their total.
Val sumOver(int64_t count, int lanes, llvm::function_ref<Val(Val sums, Val offset, int lanes)> add);

/// The bytes in one row of a product's sums.
inline constexpr int64_t kSumsRowBytes = kPanelColumns * sizeof(float);

/// How one machine multiplies rows by a panel in one encoding. Matmul and both halves of attention
/// are built from this. It cuts the work into blocks and register tiles; a subclass supplies the
/// arithmetic. However it is cut, each sum runs along the depth in the same order.
class Product {
public:
  /// The most rows in a register tile.
  static constexpr int kTileRows = 6;

  /// The most rows that stream() takes.
  static constexpr int kStreamRows = 3;

  struct Operands {
    /// Encoded rows, and the bytes from one to the next.
    Val input;
    Val inputStride;
    Val rows;
    Val panel;
    /// How many of the panel's units to take; at least 1.
    Val units;
    /// Receives 64 sums for each row.
    Val sums;
    /// scratchBytes() of memory.
    Val scratch;
    /// multiply() may leave out the columns outside this range, and their sums are then garbage.
    Val beginColumn = 0;
    Val endColumn = kPanelColumns;
  };

  /// Several panels that are read side by side. Their sums follow one another.
  struct Streams {
    Val count;
    /// An array of their addresses.
    Val panels;
    Val prefetchBytes;
  };

  Product(const Machine &machine, hir::Encoding encoding)
      : machine_(machine), encoding_(encoding), layout_(PanelLayout::of(encoding)) {}
  virtual ~Product() = default;

  void multiply(const Operands &operands) const;
  /// The same for very few rows and several panels, with the sums in the L1 cache throughout.
  void stream(const Operands &operands, const Streams &streams) const;

  int64_t scratchBytes() const;
  /// The stride of an encoded row tensor.
  int64_t inputRowBytes(int64_t depth) const;
  /// The bytes of an encoded row that meet one unit of a panel.
  virtual int64_t inputUnitBytes() const = 0;

  /// Encodes `count` columns from `first` on, into a row that is `width` wide in all.
  virtual void encodeInput(Val row, Val first, int64_t count, int64_t width,
                           const RowReader &read) const = 0;
  /// Writes what an encoded row stands for to `out` as f32, for whole groups.
  virtual void decodeInput(Val row, int64_t width, Val out) const = 0;
  /// Writes one column of a panel to `out` as f32. Its room is rounded up to whole units.
  virtual void decodeColumn(Val panel, Val column, int64_t depth, Val out) const = 0;

protected:
  /// One call of a tile routine: some rows against the wanted columns, over a block of the depth.
  struct Tile {
    int rows;
    /// Whether many rows share this block. Its weights are then staged, if this product stages.
    bool bulk;
    Val input;
    Val inputStride;
    Val weights;
    Val units;
    Val sums;
    /// If not, the sums go on from what is stored.
    Val isFirst;
    /// Weights to prefetch, and how far to move on with each prefetch.
    Val ahead;
    Val aheadStep;
    Val beginColumn;
    Val endColumn;

    /// The rows that its strips are cut for, which in bulk are those of the staged weights.
    int shape() const { return bulk ? kTileRows : rows; }
  };

  /// Streams take turns at reading about this much. Longer turns lose the gain of having several.
  static constexpr int64_t kStreamTurnBytes = 256;
  /// Room for the sums of all streams.
  static constexpr int64_t kStreamSumsBytes =
      2 * rlx::abi::kMostStreams * kStreamRows * kSumsRowBytes;

  /// The vectors of sums that a tile of `rows` keeps for each row.
  int tileVectors(int rows) const;
  /// A tile goes over the panel in strips of this many columns.
  int stripColumns(int rows) const { return tileVectors(rows) * machine_.lanes; }
  /// Calls `body` with each wanted strip's first column and the tile's `ahead`, which it moves on.
  void forEachStrip(const Tile &tile,
                    llvm::function_ref<Val(Val firstColumn, Val ahead)> body) const;
  /// Where a vector of a strip's sums is stored. They are numbered row by row.
  Val sumsAddress(const Tile &tile, Val firstColumn, int index) const;
  /// Updates each of a strip's `sums` with its row's input and its vector of weights.
  void addOuterProduct(const Tile &tile, Vals &sums, llvm::function_ref<Val(int row)> input,
                       llvm::function_ref<Val(int vector)> weights,
                       llvm::function_ref<Val(Val sum, Val weights, Val input)> add) const;
  /// Prefetches for one turn of a tile's loop, which reads `bytes` of the panel. Gives the new
  /// `ahead`.
  static Val prefetchAhead(const Tile &tile, Val ahead, int64_t bytes);

  /// The units of a block in bulk. Its weights stay in the L2 cache, and a tile's inputs in L1.
  virtual int64_t blockUnits() const = 0;
  /// The size of a unit once stage() has unpacked it; 0 if tiles read the panel as it is.
  virtual int64_t stagedUnitBytes() const = 0;
  int64_t stagedBlockBytes() const { return blockUnits() * stagedUnitBytes(); }
  /// Whether the rows left over after whole tiles are faster on the staged weights too.
  virtual bool stagesForRest() const = 0;
  virtual void stage(Val weights, Val units, Val staged) const = 0;
  virtual void emitTile(const Tile &tile) const = 0;
  /// Adds to the sums, which start at zero.
  virtual void emitStreams(int rows, const Operands &operands, const Streams &streams) const = 0;

  /// Calls `body` for each vector of columns of each panel, with the panel's address and the offset
  /// of its sums. Along the way it prefetches for the `bytes` from `offset` on, which `body` reads.
  void forEachStream(int rows, const Streams &streams, Val offset, int64_t bytes,
                     llvm::function_ref<void(Val panel, Val sums, int vector)> body) const;

  const Machine &machine_;
  const hir::Encoding encoding_;
  const PanelLayout layout_;

private:
  void multiplyFew(const Operands &operands) const;
  void multiplyMany(const Operands &operands) const;
  Tile tileAt(const Operands &operands, Val row, Val unit, Val units) const;
  void callTile(const Tile &tile) const;
  void callTileOf(Val rows, Tile tile) const;
  std::string routineName(const llvm::Twine &what) const;
};

} // namespace rlxc::cpu
