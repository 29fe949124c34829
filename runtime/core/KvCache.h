#pragma once

#include "runtime/support/File.h"

#include <memory>
#include <mutex>
#include <vector>

namespace rlx {

/// The pages of one group of caches. Any thread may use it; it must outlive its pages.
class PagePool {
public:
  using Page = std::shared_ptr<std::byte>;

  PagePool(uint64_t pageBytes, int64_t window) : pageBytes_(pageBytes), window_(window) {}

  /// 0 keeps all positions.
  int64_t window() const { return window_; }
  uint64_t pageBytes() const { return pageBytes_; }

  /// A copy of `original`, or else zeros. Attention multiplies unwritten values by zero, so they
  /// must be finite.
  Page allocate(const std::byte *original);

private:
  void recycle(Mapping memory);

  const uint64_t pageBytes_;
  const int64_t window_;
  std::mutex mutex_;
  std::vector<Mapping> spare_;
};

/// One sequence's pages in one pool, by position. A copy shares them until it writes.
class PageTable {
public:
  explicit PageTable(PagePool &pool) : pool_(&pool) {}

  /// As abi::Cache wants them. A page that was given back is null.
  std::byte *const *addresses() const { return addresses_.data(); }
  size_t size() const { return addresses_.size(); }
  uint64_t pageBytes() const { return pool_->pageBytes(); }

  /// Makes the positions from `begin` to `end` writable.
  void prepare(int64_t begin, int64_t end);

  /// Gives back the pages that are needed neither near `length` nor near a return point.
  void slide(int64_t length, std::span<const int64_t> returnPoints);

  /// The greatest length, at most `length`, whose window is still here.
  int64_t resumableLength(int64_t length) const;

  void truncate(int64_t length);

private:
  void set(size_t index, PagePool::Page page);

  PagePool *pool_;
  std::vector<PagePool::Page> pages_;
  std::vector<std::byte *> addresses_;
  /// slide() has dealt with the pages before this one.
  int64_t swept_ = 0;
};

} // namespace rlx
