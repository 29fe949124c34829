#include "rlx/Network.h"

#include "runtime/support/Fail.h"

#include <algorithm>
#include <cmath>

namespace rlx {

Network Network::load(const std::filesystem::path &path, const LoadOptions &options) {
  return Network(Plan::load(path, options), path.string());
}

Network::Network(Plan plan, std::string name) : plan_(std::move(plan)), name_(std::move(name)) {
  if (!plan_.info().network)
    fail("{} is {}, not a network with named inputs", name_,
         plan_.info().encoder ? "an encoder of images or sounds" : "a language model");
}

size_t Network::checkedRows(const Inputs &inputs) const {
  const std::vector<PlanInfo::Port> &ports = info().inputs;
  for (const auto &[name, values] : inputs)
    if (std::ranges::find(ports, name, &PlanInfo::Port::name) == ports.end())
      fail("{} has no input named {}. `rlx inspect` lists its inputs.", name_, name);
  std::optional<size_t> rows;
  for (const auto &[name, width] : ports) {
    const auto found = inputs.find(name);
    if (found == inputs.end())
      fail("{} needs the input {}, with rows of {} numbers", name_, name, width);
    const std::span<const float> values = found->second;
    if (values.size() % width != 0)
      fail("the input {} holds {} numbers, which are not rows of {}", name, values.size(), width);
    if (rows && *rows != values.size() / width)
      fail("the input {} has {} rows, but {} has {}", name, values.size() / width, ports[0].name,
           *rows);
    rows = values.size() / width;
    const auto bad = std::ranges::find_if_not(values, [](float x) { return std::isfinite(x); });
    if (bad != values.end())
      fail("row {} of the input {} holds a number that is not finite",
           (bad - values.begin()) / width, name);
  }
  return *rows;
}

std::vector<float> Network::run(const Inputs &inputs) const {
  const PlanInfo &plan = plan_.info();
  const size_t rows = checkedRows(inputs);
  const size_t most = plan.context;
  if (!info().independent && (rows == 0 || rows > most))
    fail("the inputs have {} rows, but {} takes a sequence of 1 to {}", rows, name_, most);

  const size_t outputWidth = info().output.width;
  std::vector<float> output((plan.encoder->pooled ? 1 : rows) * outputWidth);
  std::vector<float> joined;
  for (size_t first = 0; first < rows; first += most) {
    const int count = std::min(most, rows - first);
    joined.resize(static_cast<size_t>(count) * plan.inputWidth);
    float *column = joined.data();
    for (const auto &[name, width] : info().inputs) {
      const float *values = &inputs.at(name)[first * width];
      for (ptrdiff_t row = 0; row < count; ++row)
        std::copy_n(values + row * width, width, column + row * plan.inputWidth);
      column += width;
    }
    const size_t numbers = plan.encoder->featureRows(count, plan.inputWidth) * outputWidth;
    const EncoderItem item{joined, count, plan.inputWidth,
                           std::span(output).subspan(first * outputWidth, numbers)};
    plan_.encode({&item, 1});
  }
  return output;
}

} // namespace rlx
