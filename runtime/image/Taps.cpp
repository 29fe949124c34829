#include "runtime/image/Taps.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace rlx {
namespace {

using std::numbers::pi;

double sinc(double x) { return x == 0 ? 1 : std::sin(x * pi) / (x * pi); }

/// A filter's weight at a distance in pixels, and the distance from which that is zero.
struct Kernel {
  double reach;
  double (*weigh)(double);
};

Kernel kernelOf(ResizeFilter filter) {
  switch (filter) {
  case ResizeFilter::Lanczos:
    return {3, [](double x) { return std::abs(x) < 3 ? sinc(x) * sinc(x / 3) : 0; }};
  case ResizeFilter::Bilinear:
    return {1, [](double x) { return std::max(1 - std::abs(x), 0.0); }};
  case ResizeFilter::Bicubic: // Keys' cubic with a = -1/2.
    return {2, [](double x) {
              x = std::abs(x);
              return x < 1   ? (1.5 * x - 2.5) * x * x + 1
                     : x < 2 ? ((2.5 - 0.5 * x) * x - 4) * x + 2
                             : 0;
            }};
  case ResizeFilter::Hamming:
    return {1, [](double x) {
              return std::abs(x) < 1 ? sinc(x) * (0.54 + 0.46 * std::cos(x * pi)) : 0;
            }};
  default: // Box
    return {0.5, [](double x) { return x > -0.5 && x <= 0.5 ? 1.0 : 0.0; }};
  }
}

/// The exact weights of one output, which add up to 1.
struct Footprint {
  int first;
  std::vector<double> weights;
};

Footprint footprintOf(ResizeFilter filter, int inputs, int outputs, int output) {
  if (inputs == outputs)
    return {output, {1}};
  if (filter == ResizeFilter::Nearest) { // PyTorch finds it in single precision.
    const float centre = float(inputs) / float(outputs) * (output + 0.5);
    return {std::min(int(centre), inputs - 1), {1}};
  }

  // Shrinking widens the filter, and that is the antialiasing.
  const Kernel kernel = kernelOf(filter);
  const double scale = double(inputs) / outputs;
  const double widening = std::max(scale, 1.0);
  const double centre = scale * (output + 0.5);
  const double reach = kernel.reach * widening;
  Footprint footprint{std::max<int>(std::floor(centre - reach + 0.5), 0)};
  const int end = std::min<int>(std::floor(centre + reach + 0.5), inputs);
  double total = 0;
  for (int input = footprint.first; input < end; ++input)
    total += footprint.weights.emplace_back(kernel.weigh((input - centre + 0.5) * (1 / widening)));
  for (double &weight : footprint.weights)
    weight /= total == 0 ? 1 : total;
  return footprint;
}

} // namespace

Taps::Taps(ResizeFilter filter, int inputs, int outputs, int start, int count) {
  // The shift is the greatest at which all weights of the whole axis fit 16 bits. When enlarging,
  // the greatest weight is always at least 1 and below 2.
  double peak = outputs < inputs ? 0 : 1;
  for (int i = 0; outputs < inputs && i < outputs; ++i)
    peak = std::max(peak, std::ranges::max(footprintOf(filter, inputs, outputs, i).weights));
  while (shift_ < 22 && std::lround(std::ldexp(peak, shift_ + 1)) <= INT16_MAX)
    ++shift_;

  for (int i = start; i < start + count; ++i) {
    const Footprint footprint = footprintOf(filter, inputs, outputs, i);
    firsts_.push_back(footprint.first);
    for (const double weight : footprint.weights)
      weights_.push_back(std::lround(std::ldexp(weight, shift_)));
    offsets_.push_back(weights_.size());
  }
}

} // namespace rlx
