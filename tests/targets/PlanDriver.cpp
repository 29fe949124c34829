// plan-driver PLAN THREADS CHUNK
// Reads 32-bit token ids from standard input. Writes a line with the target that ran, and then
// every row's logits as floats. It needs only the runtime's core, so it is easy to cross-compile.

#include "rlx/Plan.h"

#include <algorithm>
#include <iostream>

int main(int argc, char **argv) try {
  if (argc != 4)
    throw std::invalid_argument("usage: plan-driver PLAN THREADS CHUNK");
  const rlx::Plan plan = rlx::Plan::load(argv[1], {.threads = std::stoi(argv[2])});
  const size_t chunk = std::stoul(argv[3]);
  std::vector<rlx::Token> tokens;
  for (rlx::Token token = 0; std::cin.read(reinterpret_cast<char *>(&token), sizeof token);)
    tokens.push_back(token);

  std::cout << plan.variant().target << '\n';
  rlx::Sequence sequence(plan);
  for (size_t done = 0; done < tokens.size(); done += chunk) {
    const size_t rows = std::min(chunk, tokens.size() - done);
    std::vector<float> logits(rows * plan.info().vocabularySize);
    sequence.append(std::span(tokens).subspan(done, rows), logits);
    std::cout.write(reinterpret_cast<const char *>(logits.data()), logits.size() * sizeof(float));
  }
  return 0;
} catch (const std::exception &error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
