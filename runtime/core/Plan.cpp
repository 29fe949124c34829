#include "runtime/core/Host.h"
#include "runtime/core/State.h"
#include "runtime/support/Fail.h"

#include <fmt/format.h>

#include <algorithm>

namespace rlx {
namespace {

constexpr int kMaxThreads = 1024;

size_t chooseVariant(const PlanFile &file) {
  const PlanInfo info = file.info();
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

LoadedFile::LoadedFile(const std::filesystem::path &path, const LoadOptions &options)
    : file(path), variant(chooseVariant(file)),
      pool(Executor::poolFor(file, variant, chooseThreads(options.threads))),
      offload(ExpertOffload::create(file, variant, pool, options)) {
  for (const fb::Asset *asset : *file.description().assets()) {
    const std::string_view name = asset->name()->string_view();
    assets[name] = file.checked(*asset->bytes(), name);
  }
}

Plan::State::State(std::shared_ptr<LoadedFile> loaded, const fb::Plan &description, PlanInfo info)
    : loaded(std::move(loaded)), description(description), info(std::move(info)),
      executor(this->loaded->file, description, this->loaded->variant, this->loaded->pool,
               &description == &this->loaded->file.description() ? this->loaded->offload.get()
                                                                 : nullptr) {
  for (const fb::CacheGroup *group : *description.caches())
    pools.emplace_back(group->page_bytes(), group->window());
  step_.pages.resize(pools.size());
  for (const PlanInfo &tower : this->info.towers) {
    const fb::Plan &graph = *description.towers()->Get(towers.size());
    towers.emplace_back().state_ = std::make_shared<State>(this->loaded, graph, tower);
  }
}

Plan Plan::load(const std::filesystem::path &path, const LoadOptions &options) {
  const auto loaded = std::make_shared<LoadedFile>(path, options);
  Plan plan;
  plan.state_ = std::make_shared<State>(loaded, loaded->file.description(), loaded->file.info());
  return plan;
}

const PlanInfo &Plan::info() const { return state_->info; }

const PlanInfo::Variant &Plan::variant() const { return info().variants[state_->loaded->variant]; }

int Plan::threads() const { return state_->loaded->pool.threads(); }

std::span<const std::byte> Plan::asset(std::string_view name) const {
  const auto &assets = state_->loaded->assets;
  const auto found = assets.find(name);
  return found == assets.end() ? Bytes() : found->second;
}

std::optional<Plan> Plan::tower(std::string_view part) const {
  for (const Plan &tower : state_->towers)
    if (tower.info().part == part)
      return tower;
  return std::nullopt;
}

ExpertUse Plan::expertUse() const {
  const ExpertOffload *offload = state_->loaded->offload.get();
  return offload ? offload->use() : ExpertUse();
}

void Plan::forward(std::span<const Feed> feeds, Observer *observer) const {
  state_->check(feeds);
  state_->forward(feeds, observer);
}

void Plan::encode(std::span<const EncoderItem> items, Observer *observer) const {
  state_->check(items);
  state_->encode(items, observer);
}

} // namespace rlx
