#pragma once

#include "runtime/core/ExpertBank.h"
#include "runtime/core/ExpertPolicy.h"
#include "runtime/core/ThreadPool.h"

namespace rlx {

/// Keeps a plan's experts within a budget of memory, by running each of their dispatches in waves:
/// first the experts that are in memory, and then the others as they arrive from the disk.
///
/// A part of the budget is the window, for experts that have been requested and not yet used. The
/// layers share the rest evenly, for the experts that their policies call hot.
class ExpertOffload {
public:
  /// Null if all experts can be held. If the options give no budget, it is set by the memory that
  /// the /proc and /sys under `root` tell of.
  static std::unique_ptr<ExpertOffload> create(const PlanFile &file, size_t variant,
                                               ThreadPool &pool, const LoadOptions &options,
                                               const std::filesystem::path &root = "/");

  /// Starts on a dispatch whose routes have been computed. A step gives them in order.
  void begin(const fb::Dispatch &dispatch, const abi::Launch &launch);
  /// The flags of the experts to run now, or null once all have run.
  const uint8_t *nextWave();

  /// Any thread may call this.
  ExpertUse use() const { return {budget_, hits_, misses_, bytesFetched_}; }

private:
  /// The dispatches that read the same experts for the same rows.
  using Layer = std::vector<const fb::Dispatch *>;

  struct Stage {
    const fb::Dispatch *dispatch;
    size_t layer;
    ExpertBank bank;
    uint64_t partBytes;
    std::vector<bool> mapped;
  };
  struct Miss {
    Stage *stage;
    size_t expert;
  };

  ExpertOffload(const PlanFile &file, ThreadPool &pool, std::span<const Layer> layers,
                uint64_t budget, uint64_t window, int interval);

  void beginLayer(const abi::Launch &launch);
  bool flagResident();
  bool fetchWave();
  void readAhead();
  void dropCold();

  const PlanFile &file_;
  ThreadPool &pool_;
  const uint64_t budget_;
  const uint64_t window_;
  std::vector<ExpertPolicy> policies_;
  std::vector<Stage> stages_;

  Stage *stage_ = nullptr;
  bool residentRan_ = false;
  /// How many rows chose each expert of the present layer.
  std::vector<int32_t> rows_;
  /// What the layer's stages lack, in the order of use. Those before `used_` have been in a wave,
  /// and those before `requested_` have been asked of the disk.
  std::vector<Miss> queue_;
  size_t used_ = 0;
  size_t requested_ = 0;
  std::vector<uint8_t> flags_;
  /// Ranges of experts to drop.
  std::vector<std::pair<size_t, size_t>> gaps_;

  std::atomic<uint64_t> hits_ = 0;
  std::atomic<uint64_t> misses_ = 0;
  std::atomic<uint64_t> bytesFetched_ = 0;
};

} // namespace rlx
