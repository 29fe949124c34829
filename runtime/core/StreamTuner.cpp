#include "runtime/core/StreamTuner.h"

#include <array>

namespace rlx {
namespace {

constexpr std::array<abi::Streaming, 5> kChoices = {
    {{4, 256}, {4, 1024}, {1, 0}, {1, 2048}, {2, 512}}};
constexpr int kChoiceCount = kChoices.size();
/// Once each choice has had its turn, contests are this many steps apart.
constexpr int kRestSteps = 64;

} // namespace

abi::Streaming StreamTuner::current() const {
  return kChoices[wait_ > 0 ? champion_ : challenger_];
}

void StreamTuner::record(double bytesPerSecond) {
  if (wait_ > 0) {
    --wait_;
    championRate_ = bytesPerSecond;
    return;
  }
  wins_ = bytesPerSecond > 1.02 * championRate_ ? wins_ + 1 : 0;
  wait_ = 1;
  if (wins_ == 1)
    return;
  if (wins_ == 2)
    champion_ = challenger_;
  wins_ = 0;
  do
    challenger_ = (challenger_ + 1) % kChoiceCount;
  while (challenger_ == champion_);
  if (contests_ < kChoiceCount - 2)
    ++contests_;
  else
    wait_ = kRestSteps;
}

} // namespace rlx
