#include "compiler/plan/GraphImage.h"

#include "compiler/plan/Work.h"

#include "llvm/ADT/SetVector.h"

namespace fb = rlx::fb;
using flatbuffers::FlatBufferBuilder;
using flatbuffers::Offset;

namespace rlxc {
namespace {

/// `layers` gathers the routes so far, which tell the layers apart.
Offset<fb::Experts> describeExperts(FlatBufferBuilder &out, hir::DispatchOp dispatch,
                                    llvm::SetVector<mlir::Value> &layers) {
  // The kernel's first argument is its set of rows, which is not an operand.
  const auto operandOf = [](mlir::Value argument) {
    return mlir::cast<mlir::BlockArgument>(argument).getArgNumber() - 1;
  };
  hir::ExpertMatmulOp any;
  std::vector<uint32_t> weights;
  for (hir::ExpertMatmulOp matmul : hir::kernelOf(dispatch).getOps<hir::ExpertMatmulOp>()) {
    any = matmul;
    weights.push_back(operandOf(matmul.getWeight()));
  }
  if (!any)
    return {};
  const mlir::Value routes = dispatch.getInputs()[operandOf(any.getRoutes())];
  layers.insert(routes);
  return fb::CreateExpertsDirect(out, llvm::find(layers, routes) - layers.begin(), any.getExperts(),
                                 any.chosen(), operandOf(any.getRoutes()), &weights);
}

Offset<fb::Encoder> describeEncoder(FlatBufferBuilder &out, const hir::Interface &interface) {
  if (!interface.encoder)
    return {};
  const hir::EncoderInterface &encoder = *interface.encoder;
  return fb::CreateEncoder(out, encoder.patch, encoder.pool, encoder.pooled, encoder.height,
                           encoder.width, encoder.classRow, encoder.channelsLast);
}

Offset<fb::Network> describeNetwork(FlatBufferBuilder &out, const hir::Interface &interface) {
  if (interface.inputs.empty())
    return {};
  std::vector<Offset<fb::Port>> inputs;
  inputs.reserve(interface.inputs.size());
  for (const hir::Port &input : interface.inputs)
    inputs.push_back(fb::CreatePortDirect(out, input.name.c_str(), input.width));
  return fb::CreateNetworkDirect(out, &inputs, interface.output.c_str(), interface.independent);
}

} // namespace

GraphImage::GraphImage(const FusedGraph &graph, llvm::ArrayRef<cpu::Machine> machines,
                       const WeightSource &source)
    : weights(graph.module, graph.interface, source), code(machines.size()), graph_(graph),
      forward_(mlir::ModuleOp(graph.module).lookupSymbol<mlir::func::FuncOp>(hir::kForward)),
      machines_(machines), caches_(forward_, graph.interface) {}

void GraphImage::generateCode(size_t machine) {
  cpu::Target target(machines_[machine]);
  code[machine] =
      cpu::generateCode(graph_.module, graph_.interface, target, cpu::CodeForm::SharedObject);
}

fb::Operand GraphImage::place(mlir::Value value, const ArenaPlan &arena) const {
  if (const auto slot = caches_.slots.find(value); slot != caches_.slots.end())
    return {slot->second.offset, slot->second.size, fb::Space::Cache, slot->second.group};
  if (const auto slot = arena.slots.find(value); slot != arena.slots.end())
    return {slot->second.offset, slot->second.size, fb::Space::Arena, 0};
  return {0, hir::widthOf(value) * sizeof(float), fb::Space::Output, 0};
}

std::vector<fb::Operand> GraphImage::operandsOf(hir::DispatchOp dispatch,
                                                const ArenaPlan &arena) const {
  std::vector<fb::Operand> operands;
  for (mlir::OpOperand &input : dispatch.getInputsMutable()) {
    if (!hir::isConstantTensor(input.get().getType())) {
      operands.push_back(place(input.get(), arena));
      continue;
    }
    const auto [offset, size] = weights.extentOf(input);
    operands.emplace_back(weightsOffset + offset, size, fb::Space::Weights, 0);
  }
  for (const mlir::Value result : dispatch.getResults())
    operands.push_back(place(result, arena));
  return operands;
}

Offset<fb::Variant> GraphImage::describeVariant(FlatBufferBuilder &out, size_t index,
                                                const Shared &shared) {
  const cpu::Machine &machine = machines_[index];
  const std::vector<cpu::KernelInfo> &made = code[index].kernels;
  cpu::Target target(machine);
  const ArenaPlan arena(forward_, [&](mlir::Value tensor) { return target.rowBytes(tensor); });
  std::vector<Offset<fb::Kernel>> kernels;
  int64_t workspaceBytes = 0;
  int64_t workspaceBytesPerRow = 0;
  int64_t scratchBytes = 0;
  for (const cpu::KernelInfo &kernel : made) {
    const auto name = out.CreateString(kernel.name);
    kernels.push_back(fb::CreateKernel(out, name, out.CreateVectorOfStrings(kernel.phases),
                                       kernel.streamedOperand));
    workspaceBytes = std::max(workspaceBytes, kernel.workspaceBytes);
    workspaceBytesPerRow = std::max(workspaceBytesPerRow, kernel.workspaceBytesPerRow);
    scratchBytes = std::max(scratchBytes, kernel.scratchBytes);
  }
  std::vector<Offset<fb::Dispatch>> dispatches;
  std::vector<fb::Operand> operands;
  fb::RowSet rows{};
  llvm::SetVector<mlir::Value> routes;
  for (auto dispatch : forward_.getOps<hir::DispatchOp>()) {
    const auto kernel = std::ranges::find(made, dispatch.getKernel().str(), &cpu::KernelInfo::name);
    operands = operandsOf(dispatch, arena);
    rows = dispatch.getRows() == forward_.getArgument(0) ? fb::RowSet::All : fb::RowSet::Asked;
    const auto work = describeWork(out, dispatch, target, weights);
    dispatches.push_back(fb::CreateDispatchDirect(out, kernel - made.begin(), rows, &operands, work,
                                                  describeExperts(out, dispatch, routes)));
  }
  Offset<fb::Dispatch> screen;
  if (const std::optional<WeightImage::Extent> copy = weights.screenExtent()) {
    operands.emplace_back(weightsOffset + copy->offset, copy->size, fb::Space::Weights, 0);
    screen = fb::CreateDispatchDirect(out, kernels.size() - 1, rows, &operands);
  }
  std::vector features = {out.CreateString(machine.architecture)};
  for (const std::string &feature : machine.features)
    features.push_back(out.CreateString(feature));
  return fb::CreateVariantDirect(
      out, machine.name.c_str(), &features, &shared.places.at(&code[index].bytes), &kernels,
      &dispatches, arena.bytesPerRow, workspaceBytes, scratchBytes, screen, workspaceBytesPerRow);
}

Offset<fb::Plan> GraphImage::describe(FlatBufferBuilder &out, const Shared &shared) {
  std::vector<Offset<fb::Variant>> variants(machines_.size());
  for (size_t index = 0; index < variants.size(); ++index)
    variants[index] = describeVariant(out, index, shared);
  std::vector<fb::CacheGroup> caches;
  caches.reserve(caches_.groups.size());
  for (const CachePlan::Group &group : caches_.groups)
    caches.emplace_back(group.pageBytes, group.window);
  std::vector<fb::Range> sparse;
  for (const auto &[offset, size] : weights.sparseExtents())
    sparse.emplace_back(weightsOffset + offset, size);
  uint64_t parameters = 0;
  int64_t inputWidth = 0;
  graph_.module->walk([&](hir::WeightOp weight) { parameters += hir::sizeOf(weight); });
  graph_.module->walk([&](hir::InputOp input) { inputWidth = hir::widthOf(input); });
  const int64_t outputs = hir::widthOf(forward_.front().getTerminator()->getOperand(0));
  const hir::Interface &interface = graph_.interface;
  return fb::CreatePlanDirect(out, RLX_VERSION, shared.architecture.c_str(),
                              graph_.precision.c_str(), outputs, interface.context, parameters,
                              weights.bytesPerStep(), &shared.weights, &shared.assets, &caches,
                              &variants, inputWidth, interface.givenToken, interface.diffusion,
                              describeEncoder(out, interface), &shared.towers, graph_.part.c_str(),
                              &sparse, describeNetwork(out, interface));
}

} // namespace rlxc
