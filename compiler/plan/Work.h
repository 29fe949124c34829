#pragma once

#include "compiler/codegen/cpu/Kernel.h"
#include "compiler/weights/WeightImage.h"
#include "runtime/core/Plan_generated.h"

namespace rlxc {

/// What a dispatch computes and moves on one target, for those who observe a step.
flatbuffers::Offset<rlx::fb::Work> describeWork(flatbuffers::FlatBufferBuilder &out,
                                                hir::DispatchOp dispatch, cpu::Target &target,
                                                const WeightImage &weights);

} // namespace rlxc
