// A fault maps more than its page: the pages around it, or a whole folio of 2 MB, which is more
// than an expert. But it never reaches past a change of advice. So the experts that are out are
// MADV_RANDOM and those that are in are MADV_NORMAL, and exactly the latter are resident.
//
// Linux also forgets that a MADV_RANDOM page was used, so dropped experts are reclaimed from the
// page cache before held ones.

#include "runtime/core/ExpertBank.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>

namespace rlx {
namespace {

/// One MADV_WILLNEED reads no more than the disk's read-ahead limit, which is this by default.
constexpr size_t kRequestBytes = 128 << 10;

uintptr_t intoPage(const std::byte *address) {
  return reinterpret_cast<uintptr_t>(address) % getpagesize();
}

/// The pages that hold any of the bytes.
Bytes pagesAround(Bytes bytes) {
  return {bytes.data() - intoPage(bytes.data()), bytes.data() + bytes.size()};
}

/// The pages that hold nothing else.
Bytes pagesWithin(Bytes bytes) {
  const std::byte *begin = bytes.data() + (getpagesize() - intoPage(bytes.data())) % getpagesize();
  const std::byte *end = bytes.data() + bytes.size();
  return {begin, std::max(begin, end - intoPage(end))};
}

int advise(Bytes pages, int advice) {
  return madvise(const_cast<std::byte *>(pages.data()), pages.size(), advice) == 0 ? 0 : errno;
}

Bytes partsOf(Bytes operand, size_t count, size_t first, size_t end) {
  const size_t size = operand.size() / count;
  return operand.subspan(first * size, (end - first) * size);
}

} // namespace

ExpertBank::ExpertBank(const PlanFile &file, const fb::Dispatch &dispatch)
    : count_(dispatch.experts()->count()) {
  for (const uint32_t index : *dispatch.experts()->weights()) {
    const fb::Operand &operand = *dispatch.operands()->Get(index);
    operands_.emplace_back(file.data() + operand.offset(), operand.size());
    // Or a fault would read megabytes of other experts.
    advise(pagesWithin(operands_.back()), MADV_NOHUGEPAGE);
  }
  drop(0, count_);
}

uint64_t ExpertBank::partBytes(const fb::Dispatch &dispatch) {
  uint64_t bytes = 0;
  for (const uint32_t index : *dispatch.experts()->weights())
    bytes += dispatch.operands()->Get(index)->size() / dispatch.experts()->count();
  return bytes;
}

void ExpertBank::request(size_t expert) const {
  for (const Bytes operand : operands_) {
    const Bytes pages = pagesAround(partsOf(operand, count_, expert, expert + 1));
    for (size_t offset = 0; offset < pages.size(); offset += kRequestBytes)
      advise(pages.subspan(offset, std::min(kRequestBytes, pages.size() - offset)), MADV_WILLNEED);
  }
}

int ExpertBank::map(size_t expert) const {
  for (const Bytes operand : operands_) {
    const Bytes pages = pagesAround(partsOf(operand, count_, expert, expert + 1));
    advise(pages, MADV_NORMAL);
    // Linux before 5.14 does not know this advice. The pages then come in as they are touched.
    if (const int error = advise(pages, MADV_POPULATE_READ); error != 0 && error != EINVAL)
      return error;
  }
  return 0;
}

void ExpertBank::drop(size_t first, size_t end) const {
  for (const Bytes operand : operands_)
    for (const int advice : {MADV_RANDOM, MADV_DONTNEED})
      advise(pagesWithin(partsOf(operand, count_, first, end)), advice);
}

} // namespace rlx
