// Defines a small network with the builder, and compiles it. network.mlir is the same as text, and
// make_weights.py writes weights for both.

#include <compiler/Compiler.h>
#include <models/Blocks.h>
#include <rlx/Error.h>

#include <iostream>

using namespace rlxc::models;

static Output classifier(const Scope &root) {
  const Value features = root.graph().input("features", 4);
  const Value prior = root.graph().input("prior", 3);
  const Value hidden = activate(Activation::Relu, linear(root / "fc1", features, 16, true));
  const Value scores = linear(root / "fc2", hidden, 3) + prior;
  Output output{scores, {}};
  output.interface.output = "scores";
  return output;
}

int main(int argc, char **argv) try {
  if (argc != 3) {
    std::cerr << "usage: define-network WEIGHTS PLAN\n";
    return 2;
  }
  rlxc::CompileOptions options;
  options.weights = argv[1];
  rlxc::compile(classifier, argv[2], options);
} catch (const rlx::Error &error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
