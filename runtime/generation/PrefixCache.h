#pragma once

#include "rlx/Session.h"

#include <list>
#include <unordered_map>

namespace rlx {

class Generator;

/// Sequences that later prompts may go on from. Past a limit of bytes, in which a page that several
/// share counts once, the least recently used are dropped.
class PrefixCache {
public:
  struct Found {
    /// A copy of the best, trimmed for the prompt.
    detail::Computed computed;
    /// The most tokens that any shares with the prompt. It is more than `computed` has if a sliding
    /// window has been forgotten there.
    size_t fork = 0;
  };

  PrefixCache(Plan plan, uint64_t limit) : plan_(std::move(plan)), limit_(limit) {}

  Found find(const Generator &generator);
  /// Keeps a copy, in place of those that it continues.
  void keep(const detail::Computed &computed);
  uint64_t bytes() const { return bytes_; }

private:
  struct Entry {
    detail::Computed computed;
    std::vector<Sequence::Page> pages;
  };

  void drop(std::list<Entry>::iterator entry);

  Plan plan_;
  uint64_t limit_;
  uint64_t bytes_ = 0;
  /// The most recently used is first.
  std::list<Entry> entries_;
  /// How many entries hold each page.
  std::unordered_map<const void *, size_t> holders_;
};

} // namespace rlx
