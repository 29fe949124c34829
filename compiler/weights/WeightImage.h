#pragma once

#include "compiler/import/QuantizedBlock.h"
#include "compiler/weights/Screen.h"

#include <functional>
#include <span>

namespace rlxc {

/// Reads a checkpoint's tensor, from the number at index `first` on, until `out` is full. Several
/// threads call it at once.
struct WeightSource {
  template <class Element>
  using Reader =
      std::function<void(std::string_view tensor, int64_t first, std::span<Element> out)>;

  Reader<float> numbers;
  /// For tensors that are stored in one of GGUF's encodings.
  Reader<QuantizedBlock> blocks;
};

/// The bytes of all constants that a fused module's kernels read, in the order of first use. No
/// byte is kept: any part can be produced on demand, so a model need not fit in memory.
class WeightImage {
public:
  struct Extent {
    uint64_t offset;
    uint64_t size;
  };

  WeightImage(mlir::ModuleOp fused, const hir::Interface &interface, const WeightSource &source);

  uint64_t size() const { return size_; }
  /// The bytes that a step of one row reads: all but the embedding tables and unchosen experts.
  uint64_t bytesPerStep() const { return bytesPerStep_; }
  /// Where a constant input of a dispatch lies.
  Extent extentOf(mlir::OpOperand &input) const { return entries_[entryOf_.at(&input)].extent; }

  /// The tables that are only looked up.
  const std::vector<Extent> &sparseExtents() const { return sparse_; }
  /// Where the head's screen lies, if it has one.
  std::optional<Extent> screenExtent() const;

  /// Produces the bytes from `offset` on in `out`, which starts as zeros. Several threads may call
  /// it at once.
  void render(uint64_t offset, std::span<std::byte> out) const;

private:
  struct Entry {
    mlir::Value constant;
    /// Absent for plain f32 numbers.
    std::optional<MatrixLayout> matrix;
    Extent extent;
    bool isScreen = false;
    /// For a bound that clips, the sign with which it may be infinite.
    float openSide = 0;
  };

  /// The constants that one call of render() has had to compute.
  using Computed = llvm::DenseMap<mlir::Value, std::vector<float>>;

  std::vector<float> evaluate(mlir::Value constant) const;
  std::vector<float> readBounds(const Entry &entry) const;
  /// The weights of one panel, each column padded with zeros to whole units.
  std::vector<float> readPanel(const Entry &entry, int64_t panel, Computed &computed) const;
  void renderPanel(const Entry &entry, int64_t panel, Computed &computed, std::byte *out) const;

  WeightSource source_;
  WeightSource::Reader<float> unchecked_;
  std::optional<Screen> screen_;
  std::vector<Entry> entries_;
  llvm::DenseMap<mlir::OpOperand *, size_t> entryOf_;
  std::vector<Extent> sparse_;
  /// How many numbers of each tensor are read.
  llvm::StringMap<int64_t> elements_;
  uint64_t size_ = 0;
  uint64_t bytesPerStep_ = 0;
};

} // namespace rlxc
