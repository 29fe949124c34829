#include "runtime/core/Abi.h"
#include "runtime/core/KvCache.h"
#include "tests/runtime/core/Plans.h"

#include <catch2/catch.hpp>

using namespace rlx;
using namespace rlx::test;

namespace {

constexpr int64_t kPage = abi::kPagePositions;

/// Grows a table one position at a time, as decoding does.
void grow(PageTable &table, int64_t from, int64_t to, std::span<const int64_t> returnPoints = {}) {
  for (int64_t position = from; position < to; ++position) {
    table.prepare(position, position + 1);
    table.slide(position + 1, returnPoints);
  }
}

std::vector<int> pagesHeld(const PageTable &table, int pages) {
  std::vector<int> held;
  for (int page = 0; page < pages; ++page)
    if (table.addresses()[page])
      held.push_back(page);
  return held;
}

const Plan &sliding() {
  static const Plan plan = Plan::load(planOf("gemma3-long"), {.threads = 1});
  return plan;
}

/// Whether new tokens get the logits that they would after a fresh run of the sequence's own.
bool goesOnAsIfFresh(Sequence &sequence, int seed) {
  const std::vector<float> logits = append(sequence, randomTokens(3, seed));
  return asIfFresh(sliding(), sequence.tokens(), logits);
}

} // namespace

TEST_CASE("only a sliding window gives pages back") {
  const int window = GENERATE(0, 72);
  PagePool pool(4096, window);
  PageTable table(pool);
  grow(table, 0, 5 * kPage);
  // The window, as it stood up to 128 positions ago.
  CHECK(pagesHeld(table, 5) == (window ? std::vector{3, 4} : std::vector{0, 1, 2, 3, 4}));
  CHECK(table.resumableLength(4 * kPage) == 4 * kPage);
  CHECK(table.resumableLength(3 * kPage + 71) == 3 * kPage + 71);
  CHECK(table.resumableLength(3 * kPage + 70) == (window ? 0 : 3 * kPage + 70));
}

TEST_CASE("a return point keeps its pages until it is gone") {
  PagePool pool(4096, 72);
  PageTable table(pool);
  grow(table, 0, 8 * kPage, std::array{3 * kPage});
  CHECK(pagesHeld(table, 8) == std::vector{1, 2, 6, 7});
  CHECK(table.resumableLength(5 * kPage) == 3 * kPage);

  table.truncate(2 * kPage);
  grow(table, 2 * kPage, 6 * kPage);
  CHECK(pagesHeld(table, 6) == std::vector{4, 5});
}

TEST_CASE("a copy of a table shares each page until it writes to it") {
  PagePool pool(4096, 0);
  PageTable original(pool);
  original.prepare(0, kPage + 5);
  original.addresses()[1][0] = std::byte{7};
  PageTable copy = original;
  CHECK(copy.addresses()[1] == original.addresses()[1]);

  copy.prepare(kPage + 5, kPage + 6);
  CHECK(copy.addresses()[0] == original.addresses()[0]);
  CHECK(copy.addresses()[1] != original.addresses()[1]);
  CHECK(copy.addresses()[1][0] == std::byte{7});

  const std::byte *unshared = original.addresses()[1];
  original.prepare(kPage + 5, kPage + 6);
  CHECK(original.addresses()[1] == unshared);
}

TEST_CASE("a page that is used again starts as zeros") {
  PagePool pool(4096, 0);
  PagePool::Page page = pool.allocate(nullptr);
  const std::byte *address = page.get();
  std::memset(page.get(), 0xFF, 4096);
  page.reset();
  page = pool.allocate(nullptr);
  CHECK(page.get() == address);
  CHECK(std::count(address, address + 4096, std::byte{0}) == 4096);
}

TEST_CASE("rewinding to the edge of a window or a page gives the bits of a fresh run") {
  const size_t edge = GENERATE(1, 72, 128, 200, 256, 328);
  const size_t target = edge + GENERATE(-1, 0, 1);
  const size_t ahead = GENERATE(1, 127, 128);
  CAPTURE(target, ahead);
  Sequence sequence(sliding());
  sequence.append(randomTokens(target + ahead, 1));
  REQUIRE(sequence.rewind(target) == target);
  CHECK(goesOnAsIfFresh(sequence, 2));
}

TEST_CASE("a far rewind stops where the cache can go on from") {
  Sequence sequence(sliding());
  sequence.append(randomTokens(300, 1));
  const bool kept = GENERATE(true, false);
  if (kept)
    sequence.keepReturnPoint();
  sequence.append(randomTokens(700, 2));
  CHECK(Sequence(sequence).rewind(2000) == 1000);

  const size_t target = GENERATE(172, 299, 300, 600);
  const size_t reached = sequence.rewind(target);
  // The return point's last page is kept whole.
  CHECK(reached == (kept ? std::min<size_t>(target, 3 * kPage) : 0));
  CHECK(sequence.size() == reached);
  CHECK(goesOnAsIfFresh(sequence, 3));
}

TEST_CASE("any mix of appends, copies, return points and rewinds gives the bits of a fresh run") {
  std::mt19937 random(1);
  std::vector<Sequence> sequences(3, Sequence(sliding()));
  for (int step = 0; step < 120; ++step) {
    Sequence &sequence = sequences[random() % sequences.size()];
    switch (random() % 5) {
    case 0:
      sequence = sequences[random() % sequences.size()];
      break;
    case 1:
      sequence.keepReturnPoint();
      break;
    case 2:
      sequence.rewind(sequence.size() - std::min<size_t>(sequence.size(), random() % 300));
      break;
    default:
      sequence.append(randomTokens(random() % 200, step));
    }
    if (sequence.size() > kContext - 210)
      sequence.rewind(sequence.size() / 2);
    CAPTURE(step);
    REQUIRE(goesOnAsIfFresh(sequence, -step));
  }
}

TEST_CASE("a copy of a sequence and its original do not see each other's tokens") {
  Sequence original(sliding());
  original.append(randomTokens(150, 1));
  Sequence copy = original;
  copy.rewind(140);
  CHECK(goesOnAsIfFresh(copy, 2));
  CHECK(goesOnAsIfFresh(original, 3));
  CHECK(goesOnAsIfFresh(copy, 4));
  CHECK(original.size() == 153);
}
