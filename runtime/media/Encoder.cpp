#include "rlx/Encoder.h"

#include "runtime/media/Preprocessor.h"
#include "runtime/support/Fail.h"
#include "runtime/support/Json.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <future>
#include <numeric>
#include <semaphore>

namespace rlx {
namespace {

using Inputs = std::vector<EncoderInput>;

/// A batch ends at either limit. Past them it gets no faster, and results only come later.
constexpr size_t kBatchFiles = 8;
constexpr size_t kBatchRows = 2048;

/// Preprocesses files on other threads, a batch ahead of the one that is being taken.
class FileQueue {
public:
  FileQueue(const Preprocessor &preprocessor, std::span<const std::filesystem::path> files)
      : preprocessor_(preprocessor), files_(files),
        decoders_(std::min<int>(preprocessor.encoder().threads(), kBatchFiles)) {
    fill();
  }

  bool empty() const { return started_.empty(); }

  Inputs take() {
    std::future<Inputs> next = std::move(started_.front());
    started_.pop_front();
    fill();
    return next.get();
  }

private:
  void fill() {
    for (; started_.size() < kBatchFiles && !files_.empty(); files_ = files_.subspan(1))
      started_.push_back(std::async(std::launch::async, [this, &file = files_.front()] {
        decoders_.acquire();
        const auto release = [](std::counting_semaphore<> *held) { held->release(); };
        const std::unique_ptr<std::counting_semaphore<>, decltype(release)> held(&decoders_);
        return preprocessor_.load(file);
      }));
  }

  const Preprocessor &preprocessor_;
  std::span<const std::filesystem::path> files_;
  /// A decoded picture is far larger than its inputs, so few may exist at once.
  std::counting_semaphore<> decoders_;
  /// Last, as destroying it waits for threads that use the rest.
  std::deque<std::future<Inputs>> started_;
};

} // namespace

Encoder Encoder::load(const std::filesystem::path &path, const LoadOptions &options) {
  return Encoder(Plan::load(path, options), path.string());
}

Encoder::Encoder(Plan plan, std::string name) : plan_(std::move(plan)), name_(std::move(name)) {
  if (!plan_.info().encoder)
    fail("{} is a language model, not an encoder. Compile a tower alone with --part vision or "
         "--part audio.",
         name_);
  if (plan_.info().network)
    fail("{} is a network, which takes tensors by name. Run it with `rlx eval`, or rlx::Network.",
         name_);
  const std::string_view labels = assetText(plan_, kLabelsAsset);
  // A classifier's config also comes with checkpoints that hold only its backbone.
  if (!labels.empty())
    if (const Json names = parseJson(labels, "the labels of " + name_);
        std::ssize(names) == plan_.info().encoder->featureWidth)
      names.get_to(labels_);
}

MediaKind Encoder::kind() const { return kindTakenBy(plan_.info()); }

Features Encoder::encode(const Image &image, const MediaOptions &options) const {
  const Inputs inputs = Preprocessor(plan_, MediaKind::Image, options, name_)(image, options.name);
  return std::move(encodeBatch(plan_, {&inputs, 1}).front());
}

Features Encoder::encode(const Audio &audio, const MediaOptions &options) const {
  const Inputs inputs = Preprocessor(plan_, MediaKind::Audio, options, name_)(audio, options.name);
  return std::move(encodeBatch(plan_, {&inputs, 1}).front());
}

void Encoder::encodeFiles(std::span<const std::filesystem::path> files,
                          const std::function<void(size_t, const Features &)> &take,
                          const MediaOptions &options) const {
  const Preprocessor preprocessor(plan_, kind(), options, name_);
  FileQueue queue(preprocessor, files);
  for (size_t index = 0; !queue.empty();) {
    std::vector<Inputs> batch;
    std::exception_ptr failure;
    try {
      for (size_t rows = 0; !queue.empty() && batch.size() < kBatchFiles && rows < kBatchRows;)
        rows += inputRows(plan_.info(), batch.emplace_back(queue.take()));
    } catch (const Error &) {
      failure = std::current_exception(); // The files before it still get their results.
    }
    for (const Features &features : encodeBatch(plan_, batch))
      take(index++, features);
    if (failure)
      std::rethrow_exception(failure);
  }
}

std::vector<Label> Encoder::topLabels(const Features &scores, size_t count) const {
  if (!isClassifier())
    fail("{} is not a classifier, so it has no labels", name_);
  const std::vector<float> &values = scores.values;
  if (values.size() != labels_.size())
    fail("there are {} scores, but {} has {} labels", values.size(), name_, labels_.size());
  if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); }))
    fail("{} gave scores that are not finite", name_);

  std::vector<size_t> order(values.size());
  std::iota(order.begin(), order.end(), 0);
  count = std::min(count, order.size());
  std::ranges::partial_sort(order, order.begin() + count, {},
                            [&](size_t index) { return std::pair(-values[index], index); });

  // As in transformers' pipeline: the sigmoid where labels do not exclude each other.
  const bool independent = values.size() == 1 || !plan_.asset(kMultiLabelAsset).empty();
  const double best = std::ranges::max(values);
  double sum = 0;
  for (const float value : values)
    sum += std::exp(value - best);
  std::vector<Label> top;
  for (const size_t index : std::span(order).first(count)) {
    const double score = values[index];
    const double chance = independent ? 1 / (1 + std::exp(-score)) : std::exp(score - best) / sum;
    top.push_back({labels_[index], static_cast<float>(chance)});
  }
  return top;
}

} // namespace rlx
