// Runs tensors through the network of DefineNetwork.cpp or network.mlir, and prints each row's
// scores. It links rlx::core alone, and so no library for text, media or the network.

#include <rlx/Network.h>

#include <iostream>

int main(int argc, char **argv) try {
  if (argc != 2) {
    std::cerr << "usage: run-tensors PLAN\n";
    return 2;
  }
  const auto network = rlx::Network::load(argv[1]);
  const float features[] = {1, 2, 3, 4, /* the second row */ -1, 0, 1, 0};
  const float prior[] = {0, 0, 0, /* the second row */ 1, 0, -1};
  const std::vector<float> scores = network.run({{"features", features}, {"prior", prior}});

  const size_t width = network.info().output.width;
  for (size_t index = 0; index < scores.size(); ++index)
    std::cout << scores[index] << ((index + 1) % width == 0 ? '\n' : ' ');
} catch (const rlx::Error &error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
