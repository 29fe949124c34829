#pragma once

#include "compiler/codegen/cpu/Backend.h"
#include "compiler/plan/Memory.h"
#include "compiler/weights/WeightImage.h"
#include "runtime/core/Plan_generated.h"

#include <map>

namespace rlxc {

/// A model or one of its towers, after the passes.
struct FusedGraph {
  mlir::ModuleOp module;
  hir::Interface interface;
  std::string precision;
  /// Empty unless it is a tower.
  std::string part;
};

/// One graph's part of a plan: its code, its weights and their description.
class GraphImage {
public:
  /// What the description says of the file as a whole. The lists are empty for a tower.
  struct Shared {
    std::string architecture;
    /// Where each piece of code lies.
    const std::map<const std::string *, rlx::fb::Section> &places;
    std::vector<rlx::fb::Section> weights;
    std::vector<flatbuffers::Offset<rlx::fb::Asset>> assets;
    std::vector<flatbuffers::Offset<rlx::fb::Plan>> towers;
  };

  GraphImage(const FusedGraph &graph, llvm::ArrayRef<cpu::Machine> machines,
             const WeightSource &source);

  /// Different machines' code may be generated side by side.
  void generateCode(size_t machine);
  flatbuffers::Offset<rlx::fb::Plan> describe(flatbuffers::FlatBufferBuilder &out,
                                              const Shared &shared);

  const WeightImage weights;
  /// In the file.
  uint64_t weightsOffset = 0;
  /// One for each machine.
  std::vector<cpu::Code> code;

private:
  rlx::fb::Operand place(mlir::Value value, const ArenaPlan &arena) const;
  std::vector<rlx::fb::Operand> operandsOf(hir::DispatchOp dispatch, const ArenaPlan &arena) const;
  flatbuffers::Offset<rlx::fb::Variant> describeVariant(flatbuffers::FlatBufferBuilder &out,
                                                        size_t index, const Shared &shared);

  const FusedGraph &graph_;
  mlir::func::FuncOp forward_;
  llvm::ArrayRef<cpu::Machine> machines_;
  const CachePlan caches_;
};

} // namespace rlxc
