#include "rlx/Observer.h"
#include "tests/runtime/core/Plans.h"

#include <catch2/catch.hpp>

#include <cmath>

using namespace rlx;
using namespace rlx::test;
using Catch::Contains;

namespace {

/// All its layers look ahead to the end of a span.
const Plan &lookingAhead() {
  static const Plan plan = Plan::load(planOf("llada2"), {.threads = 2});
  return plan;
}

/// Keeps how many rows each step had.
struct StepSizes : Observer {
  void observe(const DispatchReport &report) override {
    if (report.layer == 0 && layer != 0)
      rows.push_back(report.rows);
    layer = report.layer;
  }

  int layer = -1;
  std::vector<int> rows;
};

/// Runs a feed on a new sequence, and gives the logits of all its tokens.
std::vector<float> logitsOf(const Plan &plan, Feed feed, Observer *observer = nullptr) {
  Sequence sequence(plan);
  std::vector<float> logits(feed.tokens.size() * kVocabulary);
  feed.sequence = &sequence;
  feed.logits = logits;
  plan.forward({&feed, 1}, observer);
  return logits;
}

/// The same, but each span, and each token outside the spans, is a feed of its own.
std::vector<float> logitsInPieces(const Plan &plan, const Feed &whole) {
  Sequence sequence(plan);
  std::vector<float> logits(whole.tokens.size() * kVocabulary);
  const size_t width = plan.info().inputWidth;
  while (sequence.size() < whole.tokens.size()) {
    const size_t first = sequence.size();
    const auto found = std::ranges::find(whole.spans, first, &Span::first);
    const Span span{0, found == whole.spans.end() ? 1 : found->count};
    std::vector<Splice> splices;
    for (const Splice &splice : whole.splices)
      for (size_t row = 0; row < splice.count; ++row)
        if (const size_t index = splice.first + row - first; index < span.count)
          splices.push_back({index, 1, splice.rows.subspan(row * width, width)});
    plan.forward(std::array{
        Feed{.sequence = &sequence,
             .tokens = whole.tokens.subspan(first, span.count),
             .logits = std::span(logits).subspan(first * kVocabulary, span.count * kVocabulary),
             .spans = {&span, 1},
             .splices = splices}});
  }
  return logits;
}

std::span<const float> rowOf(const std::vector<float> &logits, size_t index) {
  return std::span(logits).subspan(index * kVocabulary, kVocabulary);
}

std::vector<float> randomRows(const Plan &plan, size_t rows) {
  std::mt19937 random(rows);
  std::vector<float> values(rows * plan.info().inputWidth);
  std::ranges::generate(values, [&] { return std::normal_distribution<float>()(random); });
  return values;
}

} // namespace

TEST_CASE("a span is never cut by the edge of a step") {
  using Case = std::pair<std::vector<Span>, std::vector<int>>;
  const auto [spans, steps] =
      GENERATE(Case{{{3, 30}, {500, 20}}, {500, 200}}, Case{{{500, 12}, {512, 8}}, {512, 188}},
               Case{{{0, 600}}, {600, 100}}, Case{{{10, 600}, {690, 10}}, {10, 600, 90}});
  std::vector<Token> tokens = randomTokens(700, 1);
  const Feed feed{.tokens = tokens, .spans = spans};
  StepSizes sizes;
  const std::vector<float> logits = logitsOf(lookingAhead(), feed, &sizes);
  CHECK(sizes.rows == steps);
  CHECK(sameBits(logits, logitsInPieces(lookingAhead(), feed)));

  // Its first row sees its last, and the row before it does not.
  const Span span = spans.back();
  tokens[span.first + span.count - 1] ^= 1;
  const std::vector<float> changed = logitsOf(lookingAhead(), feed);
  CHECK(!sameBits(rowOf(changed, span.first), rowOf(logits, span.first)));
  if (span.first > 0)
    CHECK(sameBits(rowOf(changed, span.first - 1), rowOf(logits, span.first - 1)));
}

TEST_CASE("spliced rows stand in for their tokens, across steps") {
  const Plan plan = Plan::load(planOf(GENERATE("llama", "gemma3-long")), {.threads = 2});
  std::vector<Token> tokens = randomTokens(530, 1);
  const std::vector<float> few = randomRows(plan, 2);
  std::vector<float> many = randomRows(plan, 20);
  const std::array splices = {Splice{0, 2, few}, Splice{505, 20, many}};
  const Feed feed{.tokens = tokens, .splices = splices};
  const std::vector<float> logits = logitsOf(plan, feed);
  CHECK(sameBits(logits, logitsInPieces(plan, feed)));

  tokens[1] = -5;
  tokens[520] = kVocabulary;
  many.back() += 1;
  const std::vector<float> changed = logitsOf(plan, feed);
  CHECK(sameBits(rowOf(changed, 523), rowOf(logits, 523)));
  CHECK(!sameBits(rowOf(changed, 524), rowOf(logits, 524)));
}

TEST_CASE("feeds with asked rows, spans and splices share steps") {
  const Plan &plan = lookingAhead();
  const std::vector<float> rows = randomRows(plan, 4);
  struct Shape {
    size_t tokens;
    std::vector<int32_t> asked;
    std::vector<Span> spans;
    std::vector<Splice> splices;
  };
  const std::vector<Shape> shapes = {{500, {0, 7, 498}, {{4, 8}}, {{6, 4, rows}}},
                                     {32, {1, 2, 31}, {{0, 32}}},
                                     {600, {0, 479, 480, 599}},
                                     {560, {3, 550}, {{0, 540}}, {{538, 4, rows}}},
                                     {5, {0}, {{2, 0}, {2, 3}}}};
  std::vector<Sequence> sequences(shapes.size(), Sequence(plan));
  std::vector<std::vector<Token>> tokens;
  std::vector<std::vector<float>> logits;
  std::vector<Feed> feeds;
  feeds.reserve(shapes.size());
  for (const Shape &shape : shapes)
    feeds.push_back({&sequences[feeds.size()],
                     tokens.emplace_back(randomTokens(shape.tokens, feeds.size())),
                     logits.emplace_back(shape.asked.size() * kVocabulary), nullptr, shape.asked,
                     shape.spans, shape.splices});
  plan.forward(feeds);
  for (size_t index = 0; index < feeds.size(); ++index) {
    Feed alone = feeds[index];
    const std::span asked = std::exchange(alone.asked, {});
    const std::vector<float> all = logitsOf(plan, alone);
    CHECK(std::ranges::equal(sequences[index].tokens(), alone.tokens));
    for (size_t row = 0; row < asked.size(); ++row) {
      CAPTURE(index, row);
      CHECK(sameBits(rowOf(logits[index], row), rowOf(all, asked[row])));
    }
  }
}

TEST_CASE("bad asked rows, spans and splices are refused") {
  const Plan &plan = lookingAhead();
  Sequence sequence(plan);
  const std::vector<Token> tokens = randomTokens(10, 0);
  auto run = [&](Feed feed) {
    feed.sequence = &sequence;
    feed.tokens = tokens;
    plan.forward({&feed, 1});
  };
  std::vector<float> logits(2 * kVocabulary);
  for (const std::array<int32_t, 2> asked : {std::array{-1, 2}, {2, 10}, {3, 3}, {4, 3}})
    CHECK_THROWS_WITH(run({.logits = logits, .asked = asked}), Contains("must ascend"));
  CHECK_THROWS_WITH(run({.logits = logits, .asked = std::array{1}}), Contains("1 rows"));
  CHECK_THROWS_WITH(run({.asked = std::array{1}}), Contains("1 rows"));

  const std::vector<float> rows = randomRows(plan, 2);
  for (const Span second : {Span{3, 2}, {0, 2}, {9, 2}, {11, 0}, {5, SIZE_MAX}}) {
    CHECK_THROWS_WITH(run({.spans = std::array{Span{2, 2}, second}}), Contains("a span of"));
    CHECK_THROWS_WITH(
        run({.splices = std::array{Splice{2, 2, rows}, Splice{second.first, second.count, rows}}}),
        Contains("a splice of"));
  }
  CHECK_THROWS_WITH(run({.splices = std::array{Splice{0, 3, rows}}}), Contains("for 3 tokens"));
  CHECK(sequence.size() == 0);
}

TEST_CASE("a rewind leaves nothing of an overflow") {
  const Plan plan = Plan::load(planOf(GENERATE("llama", "gemma3-long")), {.threads = 1});
  // The bad row shares its step with good ones, and the first of them is the last to be kept.
  const size_t kept = GENERATE(5, 141);
  const std::vector<Token> tokens = randomTokens(kept + 4, 0);
  Sequence sequence(plan);
  append(sequence, std::span(tokens).first(kept - 1));
  const std::vector<float> bad(plan.info().inputWidth, NAN);
  std::vector<float> logits(kVocabulary);
  plan.forward(std::array{Feed{.sequence = &sequence,
                               .tokens = std::span(tokens).subspan(kept - 1),
                               .logits = logits,
                               .splices = std::array{Splice{1, 1, bad}}}});
  REQUIRE(std::isnan(logits.back()));

  const size_t reached = sequence.rewind(kept);
  CHECK(reached == kept / 128 * 128);
  CHECK(asIfFresh(plan, tokens, append(sequence, std::span(tokens).subspan(reached))));
  CHECK(sequence.rewind(kept) == kept);
}
