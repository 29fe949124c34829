#pragma once

// What `run` and `eval` do with an encoder.

#include "tools/cli/Commands.h"

namespace rlxc::cli {

void runEncoder(const rlx::Plan &plan, const RunArguments &arguments);
void evalEncoder(const rlx::Plan &plan, const EvalArguments &arguments);

} // namespace rlxc::cli
