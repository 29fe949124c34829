#pragma once

#include "runtime/core/PlanFile.h"

namespace rlx {

/// The parts of a layer's experts that one dispatch reads, as they lie in the mapped plan. It moves
/// them in and out of this process's memory, and their addresses never change.
///
/// Several threads may work on it at once, on different experts.
class ExpertBank {
public:
  /// Starts with no expert in memory.
  ExpertBank(const PlanFile &file, const fb::Dispatch &dispatch);

  /// Of one expert.
  static uint64_t partBytes(const fb::Dispatch &dispatch);

  /// Starts reading an expert from the disk, and does not wait for it.
  void request(size_t expert) const;
  /// Waits until an expert is in memory. Gives 0, or else an errno.
  int map(size_t expert) const;
  /// Takes out the experts from `first` to before `end`, but for pages that others share.
  void drop(size_t first, size_t end) const;

private:
  size_t count_;
  std::vector<Bytes> operands_;
};

} // namespace rlx
