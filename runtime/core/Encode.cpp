// Turns the inputs of an encoder into steps. Plan.fbs says what their rows are.

#include "runtime/core/State.h"
#include "runtime/support/Fail.h"

#include <algorithm>

namespace rlx {
namespace {

constexpr int kChannels = 3;
/// Small inputs share a step up to this many rows, beyond which they no longer stay in the caches.
constexpr int64_t kBatchRows = 1024;

int64_t rowsOf(const fb::Encoder &encoder, const EncoderItem &item) {
  const int64_t patch = encoder.patch();
  return (patch == 0 ? item.height : item.height / patch * (item.width / patch)) +
         encoder.class_row();
}

void checkImageSize(const PlanInfo::Encoder &encoder, const EncoderItem &item) {
  const int64_t square = int64_t{encoder.patch} * encoder.pool;
  if (encoder.height > 0 && (item.height != encoder.height || item.width != encoder.width))
    fail("the image is {} by {} pixels, but this encoder takes {} by {}", item.width, item.height,
         encoder.width, encoder.height);
  if (encoder.height == 0 && (item.height % square != 0 || item.width % square != 0))
    fail("the image is {} by {} pixels, but this encoder takes multiples of {}", item.width,
         item.height, square);
}

void copyPatch(const fb::Encoder &encoder, const EncoderItem &image, int x, int y, float *out) {
  const size_t side = encoder.patch();
  for (size_t channel = 0; channel < kChannels; ++channel)
    for (size_t line = 0; line < side; ++line) {
      const float *pixels =
          &image.values[(channel * image.height + y * side + line) * image.width + x * side];
      if (!encoder.channels_last()) {
        std::copy_n(pixels, side, out + (channel * side + line) * side);
        continue;
      }
      for (size_t column = 0; column < side; ++column)
        out[(line * side + column) * kChannels + channel] = pixels[column];
    }
}

} // namespace

size_t PlanInfo::Encoder::featureRows(int inputHeight, int inputWidth) const {
  if (pooled)
    return 1;
  if (patch == 0)
    return inputHeight;
  return static_cast<size_t>(inputHeight / patch / pool) * (inputWidth / patch / pool);
}

void Plan::State::check(std::span<const EncoderItem> items) const {
  if (!info.encoder)
    fail("{} is a language model, not an encoder", loaded->file.name());
  const PlanInfo::Encoder &encoder = *info.encoder;
  for (const EncoderItem &item : items) {
    const size_t planes = encoder.patch > 0 ? kChannels : 1;
    if (item.height <= 0 || item.width <= 0 ||
        item.values.size() != planes * item.height * item.width)
      fail("an input holds {} numbers, but its shape is [{}, {}, {}]", item.values.size(), planes,
           item.height, item.width);
    if (encoder.patch > 0)
      checkImageSize(encoder, item);
    else if (item.width != info.inputWidth)
      fail("an input's rows are {} wide, but this encoder takes {}", item.width, info.inputWidth);
    if (const int64_t rows = rowsOf(*description.encoder(), item); rows > info.context)
      fail("an input has {} rows, but this encoder takes at most {}", rows, info.context);
    const size_t rows = encoder.featureRows(item.height, item.width);
    if (item.features.size() != rows * encoder.featureWidth)
      fail("the features buffer holds {} numbers, but must hold {} rows of {}",
           item.features.size(), rows, encoder.featureWidth);
  }
}

void Plan::State::encode(std::span<const EncoderItem> items, Observer *observer) {
  while (!items.empty()) {
    size_t count = 0;
    for (int64_t rows = 0; count < items.size(); ++count) {
      rows += rowsOf(*description.encoder(), items[count]);
      if (count > 0 && rows > kBatchRows)
        break;
    }
    const std::lock_guard lock(loaded->mutex);
    runItems(items.first(count), observer);
    items = items.subspan(count);
  }
}

void Plan::State::runItems(std::span<const EncoderItem> items, Observer *observer) {
  const fb::Encoder &encoder = *description.encoder();
  const int32_t pool = encoder.pool();
  size_t numbers = 0;
  for (const EncoderItem &item : items)
    numbers += encoder.patch() > 0 ? item.values.size() : 0;
  patches_.resize(numbers);
  float *patch = patches_.data();

  step_.clear();
  std::deque<PageTable> tables;
  for (int32_t sequence = 0; sequence < std::ssize(items); ++sequence) {
    const EncoderItem &item = items[sequence];
    const auto rows = static_cast<int32_t>(rowsOf(encoder, item));
    for (size_t group = 0; group < pools.size(); ++group) {
      tables.emplace_back(pools[group]).prepare(0, rows);
      step_.pages[group].push_back(tables.back().addresses());
    }
    for (int32_t position = 0; position < rows; ++position) {
      const bool isClass = encoder.class_row() && position == rows - 1;
      const int32_t inSquare = position % (pool * pool);
      abi::Row row{.token = position, .position = position, .spanEnd = rows, .sequence = sequence};
      abi::Given given{nullptr, -1, -1};
      if (!isClass && encoder.patch() == 0) {
        given.values = &item.values[static_cast<size_t>(position) * item.width];
      } else if (!isClass) {
        const int32_t columns = item.width / encoder.patch();
        const int32_t square = position / (pool * pool);
        given = {patch, square % (columns / pool) * pool + inSquare % pool,
                 square / (columns / pool) * pool + inSquare / pool};
        row.token = given.y * columns + given.x;
        copyPatch(encoder, item, given.x, given.y, patch);
        patch += info.inputWidth;
      }
      step_.addRow(row, given, encoder.pooled() ? position == rows - 1 : !isClass && inSquare == 0);
    }
  }
  mixed_.resize(step_.asked.size() * description.vocabulary_size());
  step_.output = mixed_.data();

  executor.run(step_, observer);

  const float *computed = mixed_.data();
  for (const EncoderItem &item : items) {
    std::copy_n(computed, item.features.size(), item.features.data());
    computed += item.features.size();
  }
}

} // namespace rlx
