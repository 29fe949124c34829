#include "runtime/schema/Matcher.h"

#include "runtime/support/Fail.h"
#include "runtime/text/Utf8.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <set>

namespace rlx::schema {
namespace {

/// Past the first the cache starts afresh. Only one token's walk can take it to the second.
constexpr size_t kCacheBytes = 8 << 20;
constexpr size_t kMostBytes = 64 << 20;

bool isPlain(std::string_view token) {
  size_t characters = 0;
  for (const uint8_t byte : token) {
    if (needsEscape(byte))
      return false;
    characters += (byte & 0xC0) != 0x80;
  }
  return characters <= kPlainLength && findInvalidUtf8(token) == std::string_view::npos;
}

template <class T> void makeSet(std::vector<T> &items) {
  std::ranges::sort(items);
  items.erase(std::unique(items.begin(), items.end()), items.end());
}

} // namespace

void applyMask(const Mask &mask, std::span<float> logits) {
  constexpr float kNever = -std::numeric_limits<float>::infinity();
  for (size_t at = 0; at < logits.size(); at += 64) {
    const std::span part = logits.subspan(at, std::min<size_t>(64, logits.size() - at));
    const uint64_t word = at / 64 < mask.size() ? mask[at / 64] : 0;
    if (word == 0 && part.size() == 64) {
      std::fill_n(part.data(), 64, kNever);
      continue;
    }
    for (uint64_t banned = ~word; std::countr_zero(banned) < std::ssize(part); banned &= banned - 1)
      part[std::countr_zero(banned)] = kNever;
  }
}

TokenIndex::TokenIndex(std::vector<std::string_view> tokens)
    : tokens_(std::move(tokens)), plainMask_((tokens_.size() + 63) / 64) {
  std::vector<int32_t> plain;
  std::vector<int32_t> others;
  for (size_t token = 0; token < tokens_.size(); ++token)
    if (!tokens_[token].empty()) {
      longest_ = std::max(longest_, tokens_[token].size());
      (isPlain(tokens_[token]) ? plain : others).push_back(token);
    }
  for (const int32_t token : plain)
    setBit(plainMask_, token);
  plain_ = trieOf(std::move(plain));
  others_ = trieOf(std::move(others));
}

std::vector<TokenIndex::Entry> TokenIndex::trieOf(std::vector<int32_t> tokens) const {
  std::ranges::sort(tokens, {}, [&](int32_t token) { return tokens_[token]; });
  std::vector<Entry> trie;
  std::vector<size_t> path;
  const auto leave = [&](size_t depth) {
    for (; path.size() > depth; path.pop_back())
      trie[path.back()].end = trie.size();
  };
  std::string_view previous;
  for (const int32_t token : tokens) {
    // Two tokens of the same bytes each get a last entry.
    const std::string_view bytes = tokens_[token];
    const size_t shared = std::ranges::mismatch(bytes, previous).in1 - bytes.begin();
    leave(std::min(shared, bytes.size() - 1));
    for (uint32_t depth = path.size(); depth < bytes.size(); ++depth) {
      path.push_back(trie.size());
      trie.push_back({-1, 0, depth, static_cast<uint8_t>(bytes[depth])});
    }
    trie.back().token = token;
    previous = bytes;
  }
  leave(0);
  return trie;
}

Matcher::Matcher(Grammar grammar, const TokenIndex &index)
    : grammar_(std::move(grammar)), index_(index) {
  current_ = stateOf({{Grammar::kStart, 0}});
}

void Matcher::expand(State &state) {
  std::set<Thread> seen;
  for (Threads open = *state.seeds; !open.empty();) {
    std::map<Node, Threads> callers;
    while (!open.empty()) {
      const auto [node, frame] = open.back();
      open.pop_back();
      if (!seen.emplace(node, frame).second)
        continue;
      if (node == Grammar::kEnd && frame == 0)
        state.isComplete = true;
      else if (node == Grammar::kEnd)
        open.insert(open.end(), frames_[frame]->begin(), frames_[frame]->end());
      state.takesPlain |= grammar_[node].takesPlain;
      bool reads = false;
      for (const Grammar::Edge &edge : grammar_[node].edges)
        if (edge.move == Grammar::Move::Skip)
          open.emplace_back(edge.to, frame);
        else if (edge.move == Grammar::Move::Call)
          callers[edge.rule].emplace_back(edge.to, frame);
        else
          reads = true;
      if (reads)
        state.threads.emplace_back(node, frame);
    }
    for (auto &[rule, threads] : callers) {
      makeSet(threads);
      const auto [found, isNew] = frameNumbers_.emplace(std::move(threads), frames_.size());
      if (isNew)
        frames_.push_back(&found->first);
      open.emplace_back(rule, found->second);
    }
  }
  cachedBytes_ += sizeof(moves_[0]) + seen.size() * 2 * sizeof(Thread);
}

int32_t Matcher::stateOf(Threads seeds) {
  if (cachedBytes_ > kMostBytes)
    fail("the schema is too ambiguous: one token's alternatives take more than the limit of {}",
         formatBytes(kMostBytes));
  makeSet(seeds);
  const auto [found, isNew] = stateNumbers_.try_emplace(std::move(seeds), states_.size());
  if (isNew) {
    states_.push_back({.seeds = &found->first});
    expand(states_.back());
    moves_.emplace_back().fill(kUnknown);
  }
  return found->second;
}

int32_t Matcher::findMove(int32_t state, uint8_t byte) {
  // The bytes from `first` to `last` take the same edges, so one search serves them all.
  int first = 0;
  int last = 255;
  Threads seeds;
  for (const auto &[node, frame] : states_[state].threads)
    for (const Grammar::Edge &edge : grammar_[node].edges) {
      if (edge.move != Grammar::Move::Byte)
        continue;
      if (byte < edge.first) {
        last = std::min(last, edge.first - 1);
      } else if (byte > edge.last) {
        first = std::max(first, edge.last + 1);
      } else {
        first = std::max<int>(first, edge.first);
        last = std::min<int>(last, edge.last);
        seeds.emplace_back(edge.to, frame);
      }
    }
  const int32_t next = seeds.empty() ? kDead : stateOf(std::move(seeds));
  std::fill(moves_[state].begin() + first, moves_[state].begin() + last + 1, next);
  return next;
}

void Matcher::walk(const std::vector<TokenIndex::Entry> &trie, Mask &mask) {
  std::vector<int32_t> path(index_.longest_ + 1, current_);
  for (size_t at = 0; at < trie.size();) {
    const TokenIndex::Entry &entry = trie[at];
    const int32_t next = path[entry.depth + 1] = step(path[entry.depth], entry.byte);
    if (next != kDead && entry.token >= 0)
      setBit(mask, entry.token);
    at = next == kDead ? entry.end : at + 1;
  }
}

const Mask &Matcher::allowed() {
  if (cachedBytes_ > kCacheBytes) {
    Threads seeds = *states_[current_].seeds;
    stateNumbers_.clear();
    states_.clear();
    moves_.clear();
    cachedBytes_ = 0;
    current_ = stateOf(std::move(seeds));
  }
  State &state = states_[current_];
  if (state.mask.empty()) {
    Mask mask = state.takesPlain ? index_.plainMask_ : Mask(index_.plainMask_.size());
    if (!state.takesPlain)
      walk(index_.plain_, mask);
    walk(index_.others_, mask);
    cachedBytes_ += mask.size() * sizeof(mask[0]);
    state.mask = std::move(mask);
  }
  return state.mask;
}

bool Matcher::advance(std::string_view bytes) {
  int32_t state = current_;
  for (const char byte : bytes) {
    state = step(state, byte);
    if (state == kDead)
      return false;
  }
  current_ = state;
  return true;
}

} // namespace rlx::schema
