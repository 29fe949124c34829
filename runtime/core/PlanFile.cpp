#include "runtime/core/PlanFile.h"

#include "runtime/core/Abi.h"
#include "runtime/core/Host.h"
#include "runtime/core/PlanFormat.h"
#include "runtime/support/Fail.h"

#include <sys/mman.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace rlx {
namespace {

/// Far above any real model's buffers, and low enough that products of sizes cannot overflow.
constexpr uint64_t kMaxBufferBytes = uint64_t{1} << 40;

bool fits(uint64_t offset, uint64_t size, uint64_t limit) {
  return offset % abi::kAlignment == 0 && offset <= limit && size <= limit - offset;
}

bool isWellFormed(const fb::Work &work, const fb::Dispatch &dispatch) {
  const auto &operands = *dispatch.operands();
  for (const fb::PlainResult *result : *work.results())
    if (result->operand() >= operands.size() ||
        result->width() * sizeof(float) > operands[result->operand()]->size())
      return false;
  return work.arithmetic() <= fb::Arithmetic::MAX;
}

bool isWellFormed(const fb::Experts &experts, const fb::Dispatch &dispatch) {
  const auto &operands = *dispatch.operands();
  for (const uint32_t index : *experts.weights())
    if (index >= operands.size() || operands[index]->space() != fb::Space::Weights ||
        experts.count() == 0 || operands[index]->size() % experts.count() != 0)
      return false;
  return experts.weights()->size() > 0 && experts.chosen() <= experts.count() &&
         experts.routes() < operands.size() &&
         uint64_t{2} * experts.chosen() * sizeof(float) <= operands[experts.routes()]->size();
}

bool isWellFormed(const fb::Encoder &encoder, const fb::Plan &plan) {
  const uint64_t patch = encoder.patch();
  return plan.input_width() > 0 && encoder.pool() > 0 && encoder.pool() <= plan.context() &&
         patch <= plan.input_width() && (patch == 0 || 3 * patch * patch == plan.input_width()) &&
         std::max(encoder.height(), encoder.width()) <= INT32_MAX;
}

bool isWellFormed(const fb::Network &network, const fb::Plan &plan) {
  uint64_t width = 0;
  for (const fb::Port *input : *network.inputs()) {
    if (input->width() == 0)
      return false;
    width += input->width();
  }
  return plan.encoder() && plan.encoder()->patch() == 0 && width == plan.input_width() &&
         !(network.independent() && plan.encoder()->pooled());
}

PlanInfo::Variant describe(const fb::Variant &variant) {
  PlanInfo::Variant info{.target = variant.target()->str(), .codeBytes = variant.code()->size()};
  for (const flatbuffers::String *feature : *variant.features()) {
    info.features.push_back(feature->str());
    if (!hostHasFeature(feature->string_view()))
      info.missingFeatures.push_back(feature->str());
  }
  for (const fb::Kernel *kernel : *variant.kernels())
    info.kernels.push_back({kernel->name()->str()});
  for (const fb::Dispatch *dispatch : *variant.dispatches())
    ++info.kernels[dispatch->kernel()].dispatches;
  return info;
}

PlanInfo describe(const fb::Plan &plan) {
  PlanInfo info{.formatVersion = format::kFormatVersion,
                .compilerVersion = plan.compiler_version()->str(),
                .architecture = plan.architecture()->str(),
                .precision = plan.precision()->str(),
                .vocabularySize = static_cast<int>(plan.vocabulary_size()),
                .context = static_cast<int>(plan.context()),
                .inputWidth = static_cast<int>(plan.input_width()),
                .diffusion = plan.diffusion(),
                .part = flatbuffers::GetString(plan.part()),
                .parameters = plan.parameters(),
                .bytesPerStep = plan.bytes_per_step()};
  if (const fb::Encoder *encoder = plan.encoder())
    info.encoder = {.patch = static_cast<int>(encoder->patch()),
                    .pool = static_cast<int>(encoder->pool()),
                    .pooled = encoder->pooled(),
                    .height = static_cast<int>(encoder->height()),
                    .width = static_cast<int>(encoder->width()),
                    .featureWidth = std::exchange(info.vocabularySize, 0)};
  if (const fb::Network *network = plan.network()) {
    info.network = {.output = {network->output()->str(), info.encoder->featureWidth},
                    .independent = network->independent()};
    for (const fb::Port *input : *network->inputs())
      info.network->inputs.push_back({input->name()->str(), static_cast<int>(input->width())});
  }
  for (const fb::Section *piece : *plan.weights())
    info.weightBytes += piece->size();
  for (const fb::Dispatch *dispatch : *plan.variants()->Get(0)->dispatches())
    if (const fb::Experts *experts = dispatch->experts())
      for (const uint32_t operand : *experts->weights())
        info.expertBytes += dispatch->operands()->Get(operand)->size();
  for (const fb::CacheGroup *group : *plan.caches())
    info.caches.push_back(
        {static_cast<int>(group->window()), group->page_bytes() / abi::kPagePositions});
  for (const fb::Variant *variant : *plan.variants())
    info.variants.push_back(describe(*variant));
  for (const fb::Asset *asset : *plan.assets())
    info.assets.push_back(asset->name()->str());
  return info;
}

} // namespace

uint64_t format::hash(Bytes bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

PlanFile::PlanFile(const std::filesystem::path &path)
    : name_(path.string()), mapping_(Mapping::ofFile(path)) {
  readDescription();
  for (const fb::Plan *graph : graphs())
    checkBounds(*graph);
  adviseKernel();
}

std::vector<const fb::Plan *> PlanFile::graphs() const {
  std::vector<const fb::Plan *> all = {description_};
  if (description_->towers())
    all.insert(all.end(), description_->towers()->begin(), description_->towers()->end());
  return all;
}

void PlanFile::adviseKernel() const {
  // What has to come from the disk is then read into huge pages, which decode needs to be fast.
  madvise(mapping_.data(), mapping_.size(), MADV_HUGEPAGE);
  if (!description_->sparse())
    return;
  const uint64_t page = sysconf(_SC_PAGESIZE);
  for (const fb::Range *table : *description_->sparse()) {
    require(fits(table->offset(), table->size(), mapping_.size()), "a table lies outside the file");
    for (const int advice : {MADV_NOHUGEPAGE, MADV_RANDOM})
      madvise(mapping_.data() + table->offset() / page * page, table->size(), advice);
  }
}

void PlanFile::require(bool condition, std::string_view problem) const {
  if (!condition)
    fail("{} is damaged: {}. Compile or copy it again.", name_, problem);
}

void PlanFile::readDescription() {
  format::Header header{};
  std::copy_n(data(), std::min(sizeof header, mapping_.size()),
              reinterpret_cast<std::byte *>(&header));
  if (header.magic != format::kMagic)
    fail("{} is not a plan. Make one with: rlxc compile MODEL -o PLAN", name_);
  require(mapping_.size() >= sizeof header, "it is cut off within its header");
  if (header.version != format::kFormatVersion)
    fail("{} has plan format {}, but this release reads format {}. Compile the model again.", name_,
         header.version, format::kFormatVersion);
  if (mapping_.size() < header.fileBytes)
    fail("{} is cut off: it is {}, but its header needs {} ({} more). Compile or copy it again.",
         name_, formatBytes(mapping_.size()), formatBytes(header.fileBytes),
         formatBytes(header.fileBytes - mapping_.size()));
  require(mapping_.size() == header.fileBytes, "it is longer than its header says");
  require(header.descriptionBytes <= mapping_.size() - sizeof header &&
              header.descriptionBytes < FLATBUFFERS_MAX_BUFFER_SIZE,
          "its description does not fit in the file");

  const Bytes bytes = mapping_.bytes().subspan(sizeof header, header.descriptionBytes);
  require(format::hash(bytes) == header.descriptionHash, "its description fails its checksum");
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t *>(bytes.data()), bytes.size());
  require(fb::VerifyPlanBuffer(verifier), "its description is malformed");
  description_ = fb::GetPlan(bytes.data());
}

void PlanFile::checkBounds(const fb::Plan &plan) const {
  require(plan.vocabulary_size() > 0 && plan.vocabulary_size() <= INT32_MAX && plan.context() > 0 &&
              plan.context() <= format::kMaxContext,
          "its vocabulary or context is out of range");
  require(plan.input_width() <= INT32_MAX &&
              (plan.encoder() ? isWellFormed(*plan.encoder(), plan)
                              : plan.given_token() < plan.vocabulary_size()),
          "the description of its input is malformed");
  require(!plan.network() || isWellFormed(*plan.network(), plan), "its named inputs are malformed");
  require(plan.variants()->size() == description_->variants()->size(),
          "a tower lacks code for some processor");
  auto inFile = [&](const fb::Section *section) {
    require(fits(section->offset(), section->size(), mapping_.size()),
            "a section lies outside the file");
  };
  for (const fb::Section *piece : *plan.weights())
    inFile(piece);
  for (const fb::Asset *asset : *plan.assets())
    inFile(asset->bytes());
  for (const fb::CacheGroup *group : *plan.caches())
    require(group->page_bytes() > 0 && group->page_bytes() <= kMaxBufferBytes,
            "a cache page's size is out of range");
  require(plan.variants()->size() > 0, "it holds no code");
  for (const fb::Variant *variant : *plan.variants()) {
    inFile(variant->code());
    checkBounds(plan, *variant);
  }
}

void PlanFile::checkBounds(const fb::Plan &plan, const fb::Variant &variant) const {
  for (const uint64_t size : {variant.arena_bytes_per_row(), variant.workspace_bytes(),
                              variant.workspace_bytes_per_row(), variant.scratch_bytes()})
    require(fits(size, 0, kMaxBufferBytes), "a buffer's size is out of range");
  const auto &caches = *plan.caches();
  auto limitOf = [&](const fb::Operand &operand) -> uint64_t {
    switch (operand.space()) {
    case fb::Space::Weights:
      return mapping_.size();
    case fb::Space::Arena:
      return variant.arena_bytes_per_row();
    case fb::Space::Cache:
      return operand.group() < caches.size() ? caches[operand.group()]->page_bytes() : 0;
    case fb::Space::Output:
      return plan.vocabulary_size() * sizeof(float);
    }
    return 0;
  };
  auto check = [&](const fb::Dispatch *dispatch) {
    require(dispatch->kernel() < variant.kernels()->size() && dispatch->rows() <= fb::RowSet::MAX,
            "a dispatch is malformed");
    for (const fb::Operand *operand : *dispatch->operands())
      require(operand->size() > 0 && fits(operand->offset(), operand->size(), limitOf(*operand)),
              "an operand lies outside its buffer");
    require(!dispatch->work() || isWellFormed(*dispatch->work(), *dispatch),
            "the description of a dispatch's work is malformed");
    require(!dispatch->experts() || isWellFormed(*dispatch->experts(), *dispatch),
            "the description of a dispatch's experts is malformed");
  };
  require(variant.dispatches()->size() > 0, "it has no dispatch");
  for (const fb::Dispatch *dispatch : *variant.dispatches())
    check(dispatch);
  if (variant.screen())
    check(variant.screen());
}

Bytes PlanFile::checked(const fb::Section &section, std::string_view what) const {
  const Bytes bytes = mapping_.bytes().subspan(section.offset(), section.size());
  require(format::hash(bytes) == section.hash(),
          fmt::format("the checksum of its {} at offset {} is wrong", what, section.offset()));
  return bytes;
}

void PlanFile::checkAllSections() const {
  for (const fb::Plan *graph : graphs())
    for (const fb::Variant *variant : *graph->variants())
      checked(*variant->code(), "code");
  for (const fb::Asset *asset : *description().assets())
    checked(*asset->bytes(), asset->name()->string_view());
  for (const fb::Section *piece : *description().weights())
    releasePages(checked(*piece, "weights"));
}

PlanInfo PlanFile::info() const {
  PlanInfo info = describe(description());
  info.fileBytes = mapping_.size();
  for (const fb::Plan *graph : graphs())
    if (graph != description_)
      info.towers.push_back(describe(*graph));
  return info;
}

PlanInfo PlanInfo::read(const std::filesystem::path &path, bool checkWeights) {
  const PlanFile file(path);
  if (checkWeights)
    file.checkAllSections();
  return file.info();
}

} // namespace rlx
