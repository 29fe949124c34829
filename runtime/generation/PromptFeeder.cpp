#include "runtime/generation/PromptFeeder.h"

#include "runtime/media/Kinds.h"
#include "runtime/media/MediaPart.h"
#include "runtime/support/Fail.h"

#include <algorithm>
#include <chrono>
#include <utility>

namespace rlx {
namespace {

void checkFits(const MediaPart &part, MediaKind kind, const Plan &plan) {
  const std::optional<Plan> own = plan.tower(towerOf(kind));
  if (part.tower && (!own || &own->info() != &part.tower->info()))
    fail("the {} was prepared by another model. Prepare it with this one.", nameOf(kind));
  if (std::cmp_not_equal(part.width, plan.info().inputWidth))
    fail("the {}'s rows are {} wide, but the model takes rows of {}", nameOf(kind), part.width,
         plan.info().inputWidth);
}

} // namespace

size_t PromptFeeder::Placed::end() const { return first + part->count; }

PromptFeeder::PromptFeeder(const Model &model, std::span<const Token> tokens,
                           std::span<const Medium> media)
    : plan_(model.plan()), tokens_(tokens) {
  const PlanInfo &info = plan_.info();
  if (tokens.empty())
    fail("the prompt is empty, and the model needs at least one token to continue");
  if (std::ssize(tokens) > info.context)
    fail("the prompt has {} tokens, but the context holds at most {}. Shorten it{}.", tokens.size(),
         info.context, media.empty() ? "" : ", or give fewer media");
  for (const MediaKind kind : kMediaKinds)
    place(model, kind, media);
  std::ranges::sort(placed_, {}, &Placed::first);

  auto next = placed_.begin();
  for (size_t at = 0; at < tokens.size(); ++at)
    if (next != placed_.end() && next->first == at)
      at = next++->end() - 1; // A placeholder's id needs no row of the embedding.
    else if (tokens[at] < 0 || tokens[at] >= info.vocabularySize)
      fail("the prompt has the token id {}, but the model's ids go from 0 to {}", tokens[at],
           info.vocabularySize - 1);
}

void PromptFeeder::place(const Model &model, MediaKind kind, std::span<const Medium> media) {
  std::vector<MediaPart *> parts;
  size_t rows = 0;
  for (const Medium &medium : media)
    if (medium.kind() == kind)
      for (const std::shared_ptr<MediaPart> &part : medium.parts_) {
        checkFits(*part, kind, plan_);
        parts.push_back(part.get());
        rows += part->count;
      }
  const std::optional<Token> placeholder = model.placeholder(kind);
  if (!placeholder && rows > 0)
    fail("the model takes no {}", nameOf(kind));
  if (!placeholder)
    return;
  if (const size_t count = std::ranges::count(tokens_, *placeholder); count != rows)
    fail("the prompt has {0} {1} placeholders (token id {2}), but the {1} given with it has {3} "
         "rows",
         count, nameOf(kind), *placeholder, rows);

  auto at = tokens_.begin();
  for (MediaPart *part : parts) {
    at = std::find(at, tokens_.end(), *placeholder);
    const size_t first = at - tokens_.begin();
    at = std::find_if(at, at + part->count, [&](Token token) { return token != *placeholder; });
    if (const size_t run = at - tokens_.begin() - first; run != part->count)
      fail("the prompt has {} {} placeholders in a row at position {}, but their medium has {} "
           "rows",
           run, nameOf(kind), first, part->count);
    placed_.push_back({first, part, kind != MediaKind::Audio});
    hashes_[first] = part->hash;
  }
}

const PromptFeeder::Placed *PromptFeeder::across(size_t position) const {
  const auto after = std::ranges::lower_bound(placed_, position, {}, &Placed::first);
  return after != placed_.begin() && after[-1].end() > position ? &after[-1] : nullptr;
}

size_t PromptFeeder::shared(const Sequence &sequence, const Hashes &held) const {
  size_t common = std::ranges::mismatch(tokens_, sequence.tokens()).in1 - tokens_.begin();
  common = std::min(common, tokens_.size() - 1);
  const auto [ours, theirs] = std::ranges::mismatch(hashes_, held);
  if (ours != hashes_.end())
    common = std::min(common, ours->first);
  if (theirs != held.end())
    common = std::min(common, theirs->first);
  const Placed *cut = across(common);
  return cut ? cut->first : common;
}

void PromptFeeder::resume(Sequence &sequence, Hashes &held) const {
  // A window's cache may go back further than it is asked to, and so into an earlier part.
  size_t reached = sequence.rewind(shared(sequence, held));
  while (const Placed *cut = across(reached))
    reached = sequence.rewind(cut->first);
  held = hashes_;
}

size_t PromptFeeder::chunkAt(size_t begin, size_t most) const {
  const size_t count = std::min(most, tokens_.size() - begin);
  const Placed *cut = across(begin + count);
  if (!cut || !cut->bothWays)
    return count;
  return (cut->first > begin ? cut->first : cut->end()) - begin;
}

Feed PromptFeeder::feedFor(Sequence &sequence, size_t count) {
  const size_t begin = sequence.size();
  spans_.clear();
  splices_.clear();
  for (auto placed = std::ranges::upper_bound(placed_, begin, {}, &Placed::end);
       placed != placed_.end() && placed->first < begin + count; ++placed) {
    MediaPart &part = *placed->part;
    const auto start = std::chrono::steady_clock::now();
    if (part.compute()) {
      const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
      towerSeconds_ += taken.count();
      ++towerRuns_;
    }
    const size_t first = std::max(placed->first, begin);
    const size_t rows = std::min(placed->end(), begin + count) - first;
    const std::span<const float> values = part.rows().values;
    splices_.push_back({first - begin, rows,
                        values.subspan((first - placed->first) * part.width, rows * part.width)});
    if (placed->bothWays)
      spans_.push_back({first - begin, rows});
  }
  return {.sequence = &sequence,
          .tokens = tokens_.subspan(begin, count),
          .spans = spans_,
          .splices = splices_};
}

void PromptFeeder::feed(Sequence &sequence, size_t count, std::span<float> logits) {
  Feed feed = feedFor(sequence, count);
  feed.logits = logits;
  plan_.forward({&feed, 1});
}

} // namespace rlx
