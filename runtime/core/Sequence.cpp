#include "runtime/core/State.h"
#include "runtime/support/Fail.h"

#include <algorithm>

namespace rlx {

Sequence::Sequence(const Plan &plan) : state_(std::make_unique<State>(plan)) {
  if (plan.info().encoder)
    fail("{} is an encoder, which takes images or sounds and not text",
         plan.state_->loaded->file.name());
  for (PagePool &pool : plan.state_->pools)
    state_->tables.emplace_back(pool);
  // Never moved after this, so a sequence can be fed its own tokens.
  state_->tokens.reserve(plan.info().context);
}

Sequence::Sequence(const Sequence &other) : Sequence(other.state_->plan) {
  *state_ = *other.state_;
}

Sequence::Sequence(Sequence &&other) noexcept = default;

Sequence &Sequence::operator=(Sequence other) noexcept {
  std::swap(state_, other.state_);
  return *this;
}

Sequence::~Sequence() = default;

std::span<const Token> Sequence::tokens() const { return state_->tokens; }

void Sequence::append(std::span<const Token> tokens, std::span<float> logits, Observer *observer) {
  const Feed feed{this, tokens, logits};
  state_->plan.forward({&feed, 1}, observer);
}

void Sequence::append(std::span<const Token> tokens, std::span<float> logits,
                      const Shortlist &shortlist) {
  const Feed feed{this, tokens, logits, &shortlist};
  state_->plan.forward({&feed, 1});
}

void Sequence::keepReturnPoint() {
  std::vector<int64_t> &points = state_->returnPoints;
  if (points.empty() || points.back() != std::ssize(state_->tokens))
    points.push_back(std::ssize(state_->tokens));
}

size_t Sequence::rewind(size_t length) {
  int64_t reached = std::min(length, size());
  if (std::exchange(state_->overflowed, false))
    reached = std::min(reached, state_->soundLength / abi::kPagePositions * abi::kPagePositions);
  // Going back for one group's sake can leave another's window behind.
  for (int64_t before = -1; before != reached;) {
    before = reached;
    for (const PageTable &table : state_->tables)
      reached = table.resumableLength(reached);
  }
  for (PageTable &table : state_->tables)
    table.truncate(reached);
  state_->tokens.resize(reached);
  state_->soundLength = std::min(state_->soundLength, reached);
  std::erase_if(state_->returnPoints, [&](int64_t point) { return point > reached; });
  return reached;
}

std::vector<Sequence::Page> Sequence::pages() const {
  std::vector<Page> pages;
  for (const PageTable &table : state_->tables)
    for (const std::byte *address : std::span(table.addresses(), table.size()))
      if (address)
        pages.push_back({address, table.pageBytes()});
  return pages;
}

} // namespace rlx
