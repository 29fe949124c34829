#include "runtime/generation/PrefixCache.h"

#include "runtime/generation/Generator.h"

#include <algorithm>

namespace rlx {
namespace {

using detail::Computed;

bool continues(const Computed &longer, const Computed &start) {
  const size_t length = start.sequence.size();
  const auto mediaOf = [&](const Computed &text) {
    return std::ranges::subrange(text.mediaHashes.begin(), text.mediaHashes.lower_bound(length));
  };
  return longer.blockLength == start.blockLength && longer.sequence.size() >= length &&
         std::ranges::equal(longer.sequence.tokens().first(length), start.sequence.tokens()) &&
         std::ranges::equal(mediaOf(longer), mediaOf(start));
}

} // namespace

PrefixCache::Found PrefixCache::find(const Generator &generator) {
  Found found{{Sequence(plan_)}};
  auto used = entries_.end();
  for (auto entry = entries_.begin(); entry != entries_.end(); ++entry) {
    const size_t shared = generator.shared(entry->computed);
    found.fork = std::max(found.fork, shared);
    if (shared <= found.computed.sequence.size())
      continue;
    Computed copy = entry->computed;
    generator.trim(copy);
    if (copy.sequence.size() > found.computed.sequence.size()) {
      found.computed = std::move(copy);
      used = entry;
    }
  }
  if (used != entries_.end())
    entries_.splice(entries_.begin(), entries_, used);
  return found;
}

void PrefixCache::keep(const Computed &computed) {
  std::vector<Sequence::Page> pages = computed.sequence.pages();
  uint64_t alone = computed.sequence.tokens().size_bytes();
  for (const Sequence::Page &page : pages)
    alone += page.bytes;
  if (alone == 0 || alone > limit_)
    return;
  for (auto entry = entries_.begin(); entry != entries_.end();)
    if (const auto old = entry++; continues(computed, old->computed))
      drop(old);

  entries_.push_front({computed, std::move(pages)});
  bytes_ += computed.sequence.tokens().size_bytes();
  for (const Sequence::Page &page : entries_.front().pages)
    if (holders_[page.address]++ == 0)
      bytes_ += page.bytes;
  while (bytes_ > limit_)
    drop(std::prev(entries_.end()));
}

void PrefixCache::drop(std::list<Entry>::iterator entry) {
  bytes_ -= entry->computed.sequence.tokens().size_bytes();
  for (const Sequence::Page &page : entry->pages)
    if (--holders_[page.address] == 0) {
      holders_.erase(page.address);
      bytes_ -= page.bytes;
    }
  entries_.erase(entry);
}

} // namespace rlx
