#include "tools/cli/Commands.h"

int main(int argc, char **argv) { return rlxc::cli::runCommandLine(argc, argv, nullptr); }
