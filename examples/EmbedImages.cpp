// Prints how alike each picture is to the first, as the cosine of their embeddings.

#include <rlx/Encoder.h>

#include <cmath>
#include <iostream>
#include <numeric>

static double dot(const std::vector<float> &a, const std::vector<float> &b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

int main(int argc, char **argv) try {
  if (argc < 3) {
    std::cerr << "usage: embed-images PLAN IMAGE...\n";
    return 2;
  }
  const auto encoder = rlx::Encoder::load(argv[1]);
  if (!encoder.plan().info().encoder->pooled)
    throw rlx::Error("this encoder gives many rows for a picture, and not one embedding");

  const std::vector<std::filesystem::path> files(argv + 2, argv + argc);
  std::vector<float> first;
  encoder.encodeFiles(files, [&](size_t index, const rlx::Features &features) {
    const std::vector<float> &own = features.values;
    if (index == 0)
      first = own;
    std::cout << dot(first, own) / std::sqrt(dot(first, first) * dot(own, own)) << '\t'
              << files[index].string() << '\n';
  });
} catch (const rlx::Error &error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
