#pragma once

#include "runtime/chat/jinja/Syntax.h"

namespace rlx::jinja {

/// Runs a template. It keeps `line` up to date, so that the caller can say where it failed.
Text evaluate(Body body, const Dict &variables, int &line);

} // namespace rlx::jinja
