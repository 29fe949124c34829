#include "tools/cli/Encode.h"

#include "rlx/Encoder.h"
#include "runtime/media/Kinds.h"
#include "runtime/support/Fail.h"
#include "runtime/support/Json.h"
#include "runtime/tensors/Safetensors.h"
#include "tools/cli/Console.h"
#include "tools/cli/Paths.h"

#include <fmt/format.h>

#include <cmath>
#include <cstdio>

namespace fs = std::filesystem;

namespace rlxc::cli {
namespace {

using Entry = rlx::SafetensorsWriter::Entry;
using Take = std::function<void(const fs::path &, const rlx::Features &)>;

constexpr int kDefaultLabels = 5;
constexpr size_t kEvalBatch = 8;

std::vector<fs::path> filesFor(const rlx::Encoder &encoder, const MediaFlags &flags,
                               const std::string &name) {
  std::vector<fs::path> files;
  for (const MediaFlags::File &file : flags.files)
    if (file.kind == encoder.kind())
      files.emplace_back(file.path);
  if (files.empty() || files.size() != flags.files.size())
    throw UsageError(fmt::format("{0} is an {1} encoder. Give it files with --{1}, and no others.",
                                 name, rlx::nameOf(encoder.kind())));
  return files;
}

void encodeWithProgress(const rlx::Encoder &encoder, std::span<const fs::path> files,
                        const MediaFlags &flags, const Take &take) {
  Progress progress;
  const auto show = [&](size_t done) {
    if (files.size() > 1)
      progress.update("Encoding", done, files.size(), fmt::format("{} files", files.size()));
  };
  show(0);
  const auto onFile = [&](size_t index, const rlx::Features &features) {
    take(files[index], features);
    show(index + 1);
  };
  encoder.encodeFiles(files, onFile, {.tokens = flags.imageTokens});
}

/// Of `rows` rows of features, from inputs that give `each` rows, or differing numbers if it is 0.
Entry featuresEntry(const rlx::PlanInfo::Encoder &encoder, int64_t rows, int64_t each) {
  if (encoder.pooled || each == 0)
    return {"features", "F32", {rows, encoder.featureWidth}};
  return {"features", "F32", {rows / each, each, encoder.featureWidth}};
}

/// A file's header needs the number of rows, which is known only at the end, so until then they
/// wait in a temporary file.
void saveFeatures(const rlx::Encoder &encoder, std::span<const fs::path> files,
                  const MediaFlags &flags, const std::string &path) {
  checkKeepsInputs(path, {files.begin(), files.end()});
  const rlx::AtomicFile probe(path); // Fails now, and not at the end, if it cannot be made.
  const std::unique_ptr<FILE, int (*)(FILE *)> spool(std::tmpfile(), std::fclose);
  if (!spool)
    rlx::failWithErrno("cannot make a temporary file");
  std::vector<int32_t> rowCounts;
  int64_t rows = 0;
  encodeWithProgress(encoder, files, flags, [&](const fs::path &, const rlx::Features &features) {
    rows += rowCounts.emplace_back(features.rows());
    const std::vector<float> &values = features.values;
    if (std::fwrite(values.data(), sizeof(float), values.size(), spool.get()) != values.size())
      rlx::failWithErrno("cannot write a temporary file");
  });
  if (std::fseek(spool.get(), 0, SEEK_SET) != 0)
    rlx::failWithErrno("cannot write a temporary file");

  const rlx::PlanInfo::Encoder &shape = *encoder.plan().info().encoder;
  std::vector entries = {featuresEntry(shape, rows, shape.featureRows(shape.height, shape.width))};
  if (!shape.pooled)
    entries.push_back({"row_counts", "I32", {std::ssize(files)}});
  rlx::SafetensorsWriter output(path, entries);
  std::vector<std::byte> block(1 << 20);
  while (const size_t count = std::fread(block.data(), 1, block.size(), spool.get()))
    output.append({block.data(), count});
  if (!shape.pooled)
    output.append(std::as_bytes(std::span(rowCounts)));
  output.commit();
}

std::string jsonString(std::string_view text) {
  return rlx::Json(text).dump(-1, ' ', false, rlx::Json::error_handler_t::replace);
}

std::string featuresLine(const fs::path &file, const rlx::Features &features, bool pooled) {
  if (!std::ranges::all_of(features.values, [](float value) { return std::isfinite(value); }))
    rlx::fail("the features of {} are not finite", file.string());
  std::string rows;
  for (size_t row = 0; row < features.rows(); ++row)
    rows += fmt::format(
        "{}[{}]", row == 0 ? "" : ", ",
        fmt::join(std::span(features.values).subspan(row * features.width, features.width), ", "));
  return fmt::format("{{\"file\": {}, \"features\": {}}}\n", jsonString(file.native()),
                     pooled ? rows : '[' + rows + ']');
}

std::string labelsLine(const fs::path &file, std::span<const rlx::Label> labels) {
  std::vector<std::string> items;
  for (const auto &[name, probability] : labels)
    items.push_back(
        fmt::format(R"({{"label": {}, "probability": {}}})", jsonString(name), probability));
  return fmt::format("{{\"file\": {}, \"labels\": [{}]}}\n", jsonString(file.native()),
                     fmt::join(items, ", "));
}

std::string labelsText(std::string heading, std::span<const rlx::Label> labels) {
  for (const auto &[name, probability] : labels)
    heading += fmt::format("{:>6.2f}%  {}\n", 100 * probability, name);
  return heading;
}

const rlx::TensorView &
findPixels(const std::map<std::string, rlx::TensorView, std::less<>> &tensors,
           const std::string &path) {
  const auto found = tensors.find("pixel_values");
  if (found == tensors.end())
    rlx::fail("{} has no tensor named pixel_values", path);
  const rlx::TensorView &pixels = found->second;
  if (pixels.type != "F32" || pixels.shape.size() != 4 || pixels.shape[1] != 3 ||
      pixels.bytes.empty())
    rlx::fail("{}: pixel_values is {} [{}], but must be F32 with the shape [B, 3, H, W], and not "
              "empty",
              path, pixels.type, fmt::join(pixels.shape, ", "));
  return pixels;
}

void evalPixels(const rlx::Plan &plan, const std::string &input, const std::string &path) {
  const std::string file = readArgumentFile(input);
  const auto tensors = rlx::parseSafetensors(std::as_bytes(std::span(file)), input);
  const rlx::TensorView &pixels = findPixels(tensors, input);
  const size_t images = pixels.shape[0];
  const int height = pixels.shape[2];
  const int width = pixels.shape[3];
  const rlx::PlanInfo::Encoder &shape = *plan.info().encoder;
  const size_t rows = shape.featureRows(height, width);
  const Entry entry = featuresEntry(shape, images * rows, rows);
  rlx::SafetensorsWriter output(path, {&entry, 1});

  const size_t inputSize = size_t{3} * height * width;
  const size_t outputSize = rows * shape.featureWidth;
  for (size_t done = 0; done < images; done += kEvalBatch) {
    const size_t count = std::min(kEvalBatch, images - done);
    std::vector<float> values(count * inputSize);
    std::memcpy(values.data(), &pixels.bytes[done * inputSize * sizeof(float)],
                values.size() * sizeof(float));
    if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); }))
      rlx::fail("{}: pixel_values holds a number that is not finite", input);
    std::vector<float> features(count * outputSize);
    std::vector<rlx::EncoderItem> items(count);
    for (size_t index = 0; index < count; ++index)
      items[index] = {std::span(values).subspan(index * inputSize, inputSize), height, width,
                      std::span(features).subspan(index * outputSize, outputSize)};
    plan.encode(items);
    output.append(std::as_bytes(std::span(features)));
  }
  output.commit();
}

} // namespace

void runEncoder(const rlx::Plan &plan, const RunArguments &arguments) {
  const rlx::Encoder encoder(plan, arguments.model);
  const std::vector<fs::path> files = filesFor(encoder, arguments.media, arguments.model);
  if (arguments.top && !encoder.isClassifier())
    throw UsageError(fmt::format("--top is for classifiers, and {} is not one", arguments.model));
  if (arguments.output) {
    checkKeepsInputs(*arguments.output, {arguments.model});
    saveFeatures(encoder, files, arguments.media, *arguments.output);
    return;
  }
  const auto describe = [&](const fs::path &file, const rlx::Features &features) {
    if (!encoder.isClassifier())
      return featuresLine(file, features, plan.info().encoder->pooled);
    const auto labels = encoder.topLabels(features, arguments.top.value_or(kDefaultLabels));
    if (arguments.json)
      return labelsLine(file, labels);
    return labelsText(files.size() > 1 ? file.string() + '\n' : "", labels);
  };
  encodeWithProgress(encoder, files, arguments.media, [&](const auto &...result) {
    const std::string text = describe(result...);
    printStatus(""); // Takes the progress off a terminal that both share.
    print(text);
  });
}

void evalEncoder(const rlx::Plan &plan, const EvalArguments &arguments) {
  const rlx::Encoder encoder(plan, arguments.plan);
  if (!arguments.input)
    saveFeatures(encoder, filesFor(encoder, arguments.media, arguments.plan), arguments.media,
                 arguments.output);
  else if (encoder.kind() == rlx::MediaKind::Audio)
    throw UsageError(
        fmt::format("{} is an audio encoder, which takes --audio and not -i", arguments.plan));
  else if (!arguments.media.files.empty() || arguments.media.imageTokens)
    throw UsageError("an encoder takes either -i or the flags for files, but not both");
  else
    evalPixels(plan, *arguments.input, arguments.output);
}

} // namespace rlxc::cli
