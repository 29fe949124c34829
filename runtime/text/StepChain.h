#pragma once

#include "runtime/text/Pattern.h"
#include "runtime/text/Piece.h"
#include "runtime/text/TextStep.h"

#include <vector>

namespace rlx {

/// A normalizer or a pre-tokenizer. What it writes in place of quoted bytes is quoted too.
class StepChain {
public:
  explicit StepChain(const std::vector<TextStep> &steps);

  void run(const Piece &piece, const PieceSink &sink) const { runFrom(0, piece, sink); }

private:
  struct Link {
    TextStep step;
    Pattern pattern;
  };

  void runFrom(size_t index, const Piece &piece, const PieceSink &sink) const;

  std::vector<Link> links_;
};

} // namespace rlx
