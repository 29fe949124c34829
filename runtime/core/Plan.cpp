#include "runtime/core/Host.h"
#include "runtime/core/State.h"
#include "runtime/support/Fail.h"

#include <fmt/format.h>

#include <algorithm>

namespace rlx {
namespace {

constexpr int kMaxThreads = 1024;

size_t chooseVariant(const PlanFile &file, const PlanInfo &info) {
  std::vector<std::string> reasons;
  for (const PlanInfo::Variant &variant : info.variants) {
    if (variant.missingFeatures.empty())
      return reasons.size();
    reasons.push_back(fmt::format("its code for {} needs {}", variant.target,
                                  fmt::join(variant.missingFeatures, ", ")));
  }
  fail("{} cannot run on this processor: {}. Compile the model here, or add this processor to "
       "--target.",
       file.name(), fmt::join(reasons, "; "));
}

int chooseThreads(int wanted) {
  if (wanted < 0 || wanted > kMaxThreads)
    fail("the number of threads is {}, but must be from 1 to {}", wanted, kMaxThreads);
  return wanted == 0 ? std::min(usableProcessors(), kMaxThreads) : wanted;
}

} // namespace

Plan::State::State(const std::filesystem::path &path, const LoadOptions &options)
    : file(path), info(file.info()), variant(chooseVariant(file, info)),
      executor_(file, *file.description().variants()->Get(variant),
                chooseThreads(options.threads)) {
  for (const fb::Asset *asset : *file.description().assets()) {
    const std::string_view name = asset->name()->string_view();
    assets[name] = file.checked(*asset->bytes(), name);
  }
  for (const fb::CacheGroup *group : *file.description().caches())
    pools.emplace_back(group->page_bytes(), group->window());
  step_.pages.resize(pools.size());
}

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
    for (const Token &token : feed.tokens)
      if (token < 0 || token >= info.vocabularySize)
        fail("token id {} at index {} is out of range: the vocabulary has {} tokens", token,
             &token - feed.tokens.data(), info.vocabularySize);
    if (feed.logits.size() % info.vocabularySize != 0 ||
        feed.logits.size() / info.vocabularySize > feed.tokens.size())
      fail("the logits buffer holds {} numbers, but must hold at most {} whole rows of {}",
           feed.logits.size(), feed.tokens.size(), info.vocabularySize);
  }
}

void Plan::State::forward(std::span<const Feed> feeds, Observer *observer) {
  // The lock is taken for each step, so that a long prompt does not shut other threads out.
  std::unique_lock lock(mutex_, std::defer_lock);
  size_t rows = 0;
  for (const Feed &feed : feeds) {
    std::span<const Token> tokens = feed.tokens;
    std::span<float> logits = feed.logits;
    while (!tokens.empty()) {
      if (rows == 0) {
        lock.lock();
        pieces_.clear();
      }
      const size_t count = std::min<size_t>(tokens.size(), abi::kStepRows - rows);
      const size_t later = std::min(logits.size(), (tokens.size() - count) * info.vocabularySize);
      pieces_.push_back({feed.sequence->state_.get(), tokens.first(count),
                         logits.first(logits.size() - later), &feed});
      tokens = tokens.subspan(count);
      logits = logits.last(later);
      rows = (rows + count) % abi::kStepRows;
      if (rows == 0) {
        runPieces(observer);
        lock.unlock();
      }
    }
  }
  if (rows > 0)
    runPieces(observer);
}

void Plan::State::runPieces(Observer *observer) {
  step_.rows.clear();
  step_.asked.clear();
  step_.shortlist = nullptr;
  for (auto &pages : step_.pages)
    pages.clear();
  int outputs = 0;
  for (int32_t index = 0; index < std::ssize(pieces_); ++index) {
    const Piece &piece = pieces_[index];
    int32_t position = piece.sequence->tokens.size();
    for (size_t group = 0; group < pools.size(); ++group) {
      PageTable &table = piece.sequence->tables[group];
      table.prepare(position, position + piece.tokens.size());
      step_.pages[group].push_back(table.addresses());
    }
    for (const Token token : piece.tokens) {
      step_.rows.push_back(
          {token, position, position + 1, index, static_cast<int32_t>(step_.rows.size())});
      ++position;
    }
    if (!piece.logits.empty()) {
      step_.asked.insert(step_.asked.end(),
                         step_.rows.end() - piece.logits.size() / info.vocabularySize,
                         step_.rows.end());
      step_.output = piece.logits.data();
      step_.shortlist = outputs == 0 ? piece.feed->shortlist : nullptr;
      step_.fed = piece.feed->tokens.last(piece.feed->logits.size() / info.vocabularySize);
      ++outputs;
    }
  }
  if (outputs > 1) {
    mixedLogits_.resize(step_.asked.size() * info.vocabularySize);
    step_.output = mixedLogits_.data();
  }

  executor_.run(step_, observer);

  const float *computed = step_.output;
  for (const Piece &piece : pieces_) {
    if (outputs > 1)
      std::copy_n(computed, piece.logits.size(), piece.logits.data());
    computed += piece.logits.size();
    Sequence::State &sequence = *piece.sequence;
    sequence.tokens.insert(sequence.tokens.end(), piece.tokens.begin(), piece.tokens.end());
    for (PageTable &table : sequence.tables)
      table.slide(sequence.tokens.size(), sequence.returnPoints);
  }
}

Plan Plan::load(const std::filesystem::path &path, const LoadOptions &options) {
  Plan plan;
  plan.state_ = std::make_shared<State>(path, options);
  return plan;
}

const PlanInfo &Plan::info() const { return state_->info; }

const PlanInfo::Variant &Plan::variant() const { return state_->info.variants[state_->variant]; }

int Plan::threads() const { return state_->executor_.threads(); }

std::span<const std::byte> Plan::asset(std::string_view name) const {
  const auto found = state_->assets.find(name);
  return found == state_->assets.end() ? Bytes() : found->second;
}

void Plan::forward(std::span<const Feed> feeds, Observer *observer) const {
  state_->check(feeds);
  state_->forward(feeds, observer);
}

} // namespace rlx
