#include "runtime/core/KvCache.h"

#include "runtime/core/Abi.h"

#include <algorithm>
#include <cstring>

namespace rlx {
namespace {

using abi::kPagePositions;

/// How much a pool keeps for reuse, which spares a sliding window its page faults.
constexpr uint64_t kSpareBytes = 16 << 20;
/// How far back from its end, or from a return point, a sequence can be rewound.
constexpr int64_t kRewindSlack = 128;

int64_t pagesFor(int64_t positions) { return (positions + kPagePositions - 1) / kPagePositions; }

/// The first page that a row at `position` sees.
int64_t firstPageSeen(int64_t position, int64_t window) {
  return window == 0 ? 0 : std::max<int64_t>(0, position - window + 1) / kPagePositions;
}

} // namespace

PagePool::Page PagePool::allocate(const std::byte *original) {
  Mapping memory;
  {
    const std::lock_guard lock(mutex_);
    spare_.reserve(kSpareBytes / pageBytes_); // So that recycling cannot fail.
    if (!spare_.empty()) {
      memory = std::move(spare_.back());
      spare_.pop_back();
    }
  }
  if (!memory.data())
    memory = Mapping::ofZeros(pageBytes_);
  else if (!original)
    std::memset(memory.data(), 0, pageBytes_);
  if (original)
    std::memcpy(memory.data(), original, pageBytes_);
  std::byte *start = memory.data();
  return {start,
          [this, owned = std::move(memory)](std::byte *) mutable { recycle(std::move(owned)); }};
}

void PagePool::recycle(Mapping memory) {
  const std::lock_guard lock(mutex_);
  if (spare_.size() < kSpareBytes / pageBytes_)
    spare_.push_back(std::move(memory));
}

void PageTable::set(size_t index, PagePool::Page page) {
  addresses_[index] = page.get();
  pages_[index] = std::move(page);
}

void PageTable::prepare(int64_t begin, int64_t end) {
  addresses_.resize(pagesFor(end));
  pages_.resize(pagesFor(end));
  for (size_t index = begin / kPagePositions; index < pages_.size(); ++index)
    if (pages_[index].use_count() != 1)
      set(index, pool_->allocate(pages_[index].get()));
}

void PageTable::slide(int64_t length, std::span<const int64_t> returnPoints) {
  auto firstKept = [&](int64_t point) {
    return firstPageSeen(point - kRewindSlack, pool_->window());
  };
  for (; swept_ < firstKept(length); ++swept_)
    if (std::ranges::none_of(returnPoints, [&](int64_t point) {
          return firstKept(point) <= swept_ && swept_ < pagesFor(point);
        }))
      set(swept_, nullptr);
}

int64_t PageTable::resumableLength(int64_t length) const {
  for (int64_t index = pagesFor(length) - 1; index >= firstPageSeen(length, pool_->window());
       --index)
    if (!pages_[index])
      length = index * kPagePositions;
  return length;
}

void PageTable::truncate(int64_t length) {
  addresses_.resize(pagesFor(length));
  pages_.resize(pagesFor(length));
  swept_ = 0;
}

} // namespace rlx
