// Turns the feeds of a language model into steps.

#include "runtime/core/State.h"
#include "runtime/support/Fail.h"

#include <algorithm>
#include <cmath>

namespace rlx {
namespace {

/// The one of ascending spans or splices that holds the token at `index`, if any.
template <class Range> const Range *holderOf(std::span<const Range> ranges, size_t index) {
  const auto after = std::ranges::upper_bound(ranges, index, {}, &Range::first);
  const bool holds = after != ranges.begin() && index - after[-1].first < after[-1].count;
  return holds ? &after[-1] : nullptr;
}

template <class Range>
void checkRanges(std::span<const Range> ranges, size_t tokens, std::string_view name) {
  size_t end = 0;
  for (const Range &range : ranges) {
    if (range.first < end || range.first > tokens || range.count > tokens - range.first)
      fail("a {} of {} tokens at index {} overlaps the one before, or ends past the feed's {} "
           "tokens",
           name, range.count, range.first, tokens);
    end = range.first + range.count;
  }
}

void checkLogits(const Feed &feed, size_t vocabulary) {
  if (feed.logits.size() % vocabulary != 0 || feed.logits.size() / vocabulary > feed.tokens.size())
    fail("the logits buffer holds {} numbers, but must hold at most {} whole rows of {}",
         feed.logits.size(), feed.tokens.size(), vocabulary);
  if (feed.asked.empty())
    return;
  if (feed.logits.size() != feed.asked.size() * vocabulary)
    fail("the logits buffer holds {} numbers, but {} rows of {} are asked for", feed.logits.size(),
         feed.asked.size(), vocabulary);
  if (feed.asked.front() < 0 || feed.asked.back() >= std::ssize(feed.tokens) ||
      std::ranges::adjacent_find(feed.asked, std::greater_equal()) != feed.asked.end())
    fail("the indices of the tokens asked for must ascend, from 0 to below {}", feed.tokens.size());
}

/// How many of the tokens before `index` have their logits asked for.
size_t askedBefore(const Feed &feed, size_t index, size_t vocabulary) {
  if (!feed.asked.empty())
    return std::ranges::lower_bound(feed.asked, static_cast<int64_t>(index)) - feed.asked.begin();
  return index - std::min(index, feed.tokens.size() - feed.logits.size() / vocabulary);
}

bool isAsked(const Feed &feed, size_t index, size_t vocabulary) {
  return askedBefore(feed, index, vocabulary) < askedBefore(feed, index + 1, vocabulary);
}

/// Where a piece from `begin` on ends, in a step that has `rows` already. A span is never cut: it
/// waits for the next step, or if it has one to itself, makes that as large as it needs.
size_t endOfPiece(const Feed &feed, size_t begin, size_t rows) {
  const size_t end = std::min(feed.tokens.size(), begin + (abi::kStepRows - rows));
  const Span *cut = holderOf(feed.spans, end);
  if (!cut)
    return end;
  return cut->first == begin && rows == 0 ? begin + cut->count : cut->first;
}

} // namespace

void Plan::State::check(std::span<const Feed> feeds) const {
  for (const Feed &feed : feeds) {
    if (!feed.sequence || !feed.sequence->state_ ||
        feed.sequence->state_->plan.state_.get() != this)
      fail("a feed needs a sequence that was made for this plan");
    if (std::ranges::count(feeds, feed.sequence, &Feed::sequence) > 1)
      fail("a sequence can be fed only once in a batch");
    const size_t length = feed.sequence->size() + feed.tokens.size();
    if (length > static_cast<size_t>(info.context))
      fail("the input is {} tokens long, but the plan's context limit is {}", length, info.context);
    checkRanges(feed.spans, feed.tokens.size(), "span");
    checkRanges(feed.splices, feed.tokens.size(), "splice");
    for (const Splice &splice : feed.splices)
      if (info.inputWidth == 0 || splice.rows.size() != splice.count * info.inputWidth)
        fail("a splice brings {} numbers for {} tokens, but the model takes {} for each",
             splice.rows.size(), splice.count, info.inputWidth);
    for (size_t index = 0; index < feed.tokens.size(); ++index)
      if (const Token token = feed.tokens[index];
          (token < 0 || token >= info.vocabularySize) && !holderOf(feed.splices, index))
        fail("token id {} at index {} is out of range: the vocabulary has {} tokens", token, index,
             info.vocabularySize);
    checkLogits(feed, info.vocabularySize);
  }
}

void Plan::State::forward(std::span<const Feed> feeds, Observer *observer) {
  // The lock is taken for each step, so that a long prompt does not shut other threads out.
  std::unique_lock lock(loaded->mutex, std::defer_lock);
  const size_t width = info.vocabularySize;
  size_t rows = 0;
  for (const Feed &feed : feeds)
    for (size_t begin = 0; begin < feed.tokens.size();) {
      if (rows == 0) {
        lock.lock();
        pieces_.clear();
      }
      const size_t end = endOfPiece(feed, begin, rows);
      if (begin < end)
        pieces_.push_back({&feed, begin, end,
                           feed.logits.first(askedBefore(feed, end, width) * width)
                               .subspan(askedBefore(feed, begin, width) * width)});
      rows += end - begin;
      begin = end;
      if (rows >= abi::kStepRows || end < feed.tokens.size()) {
        runPieces(observer);
        lock.unlock();
        rows = 0;
      }
    }
  if (rows > 0)
    runPieces(observer);
}

void Plan::State::addRows(const Piece &piece, int32_t sequence) {
  const Feed &feed = *piece.feed;
  Sequence::State &state = *feed.sequence->state_;
  // The position of the feed's first token.
  const size_t origin = state.tokens.size() - piece.begin;
  for (size_t group = 0; group < pools.size(); ++group) {
    state.tables[group].prepare(origin + piece.begin, origin + piece.end);
    step_.pages[group].push_back(state.tables[group].addresses());
  }
  const size_t width = info.vocabularySize;
  for (size_t index = piece.begin; index < piece.end; ++index) {
    const Span *span = holderOf(feed.spans, index);
    const Splice *splice = holderOf(feed.splices, index);
    step_.addRow(
        {.token = splice ? static_cast<Token>(description.given_token()) : feed.tokens[index],
         .position = static_cast<int32_t>(origin + index),
         .spanEnd = static_cast<int32_t>(origin + (span ? span->first + span->count : index + 1)),
         .sequence = sequence},
        {splice ? &splice->rows[(index - splice->first) * info.inputWidth] : nullptr},
        isAsked(feed, index, width));
  }
}

void Plan::State::runPieces(Observer *observer) {
  step_.clear();
  // Where the logits so far end, and whether they have gaps.
  const float *end = nullptr;
  bool scattered = false;
  for (int32_t index = 0; index < std::ssize(pieces_); ++index) {
    const Piece &piece = pieces_[index];
    addRows(piece, index);
    if (piece.logits.empty())
      continue;
    if (!end)
      step_.output = piece.logits.data();
    step_.shortlist = !end && piece.feed->asked.empty() ? piece.feed->shortlist : nullptr;
    step_.fed = piece.feed->tokens.last(piece.feed->logits.size() / info.vocabularySize);
    scattered |= end && end != piece.logits.data();
    end = piece.logits.data() + piece.logits.size();
  }
  if (scattered) {
    mixed_.resize(step_.asked.size() * info.vocabularySize);
    step_.output = mixed_.data();
  }

  executor.run(step_, observer);

  const float *computed = step_.output;
  for (const Piece &piece : pieces_) {
    if (scattered)
      std::copy_n(computed, piece.logits.size(), piece.logits.data());
    computed += piece.logits.size();
    Sequence::State &sequence = *piece.feed->sequence->state_;
    const std::span tokens = piece.feed->tokens.subspan(piece.begin, piece.end - piece.begin);
    sequence.tokens.insert(sequence.tokens.end(), tokens.begin(), tokens.end());
    // An overflow reaches every logit of a row, so one of them tells.
    const size_t width = info.vocabularySize;
    for (size_t index = 0; index < piece.logits.size(); index += width)
      sequence.overflowed |= std::isnan(piece.logits[index]);
    if (!sequence.overflowed && isAsked(*piece.feed, piece.end - 1, width))
      sequence.soundLength = std::ssize(sequence.tokens);
    for (PageTable &table : sequence.tables)
      table.slide(sequence.tokens.size(), sequence.returnPoints);
  }
}

} // namespace rlx
