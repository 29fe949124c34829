#include "tools/cli/Models.h"

int main(int argc, char **argv) {
  using namespace rlxc::cli;
  const Toolchain toolchain{.precisions = rlxc::precisionNames(),
                            .parts = rlxc::partNames(),
                            .stages = rlxc::stageNames(),
                            .compile = compileCommand,
                            .verify = verifyCommand,
                            .loadCachedPlan = loadCachedPlan,
                            .readCodec = readCodec};
  return runCommandLine(argc, argv, &toolchain);
}
