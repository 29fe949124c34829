#include "compiler/plan/PlanWriter.h"

#include "compiler/codegen/cpu/Backend.h"
#include "compiler/plan/Memory.h"
#include "compiler/plan/Work.h"
#include "runtime/core/PlanFormat.h"
#include "runtime/core/Plan_generated.h"

#include <atomic>
#include <future>
#include <mutex>

namespace fb = rlx::fb;
using flatbuffers::FlatBufferBuilder;
using flatbuffers::Offset;

namespace rlxc {
namespace {

constexpr uint64_t kPageBytes = 4096;
/// Weights are written in pieces that start at multiples of this in the file. The kernel then
/// keeps them in huge pages where it can, and a run maps them with few faults.
constexpr uint64_t kPieceBytes = 16 << 20;

rlx::Bytes bytesOf(std::string_view text) { return std::as_bytes(std::span(text)); }

/// Calls `work` for each index on up to `threads` threads, and stops early if it throws.
void inParallel(size_t count, int threads, llvm::function_ref<void(size_t)> work) {
  std::atomic<size_t> next = 0;
  auto drain = [&] {
    try {
      for (size_t index = next++; index < count; index = next++)
        work(index);
    } catch (...) {
      next = count;
      throw;
    }
  };
  std::vector<std::future<void>> helpers;
  while (helpers.size() + 1 < std::min<size_t>(threads, count))
    helpers.push_back(std::async(std::launch::async, drain));
  drain();
  for (std::future<void> &helper : helpers)
    helper.get();
}

class PlanWriter {
public:
  PlanWriter(mlir::ModuleOp fused, const PlanContents &contents)
      : fused_(fused), forward_(fused.lookupSymbol<mlir::func::FuncOp>(hir::kForward)),
        contents_(contents), weights_(fused, contents.weights), caches_(forward_, contents.context),
        code_(contents.machines.size()) {}

  void write(const std::filesystem::path &path, int threads, const Progress &progress) {
    rlx::AtomicFile file(path);
    inParallel(code_.size(), threads, [&](size_t index) {
      cpu::Target target(contents_.machines[index]);
      code_[index] =
          cpu::generateCode(fused_, target, contents_.context, cpu::CodeForm::SharedObject);
    });

    // Offsets and hashes are of fixed size, so a draft gives the description's size. Moving the
    // weights can add one piece, which has room here.
    placeSections(0);
    const uint64_t fileBytes =
        placeSections(sizeof(rlx::format::Header) + describe().size() + 2 * sizeof(fb::Section));
    for (const auto &[bytes, section] : blobs_)
      file.writeAt(section.offset(), bytesOf(*bytes));
    writeWeights(file, threads, progress);

    const flatbuffers::DetachedBuffer description = describe();
    const rlx::Bytes bytes = std::as_bytes(std::span(description.data(), description.size()));
    const rlx::format::Header header{rlx::format::kMagic, rlx::format::kFormatVersion,
                                     static_cast<uint32_t>(bytes.size()), rlx::format::hash(bytes),
                                     fileBytes};
    file.writeAt(0, std::as_bytes(std::span(&header, 1)));
    file.writeAt(sizeof header, bytes);
    file.commit();
  }

private:
  /// Lays out everything after the description, and gives the file's size.
  uint64_t placeSections(uint64_t end) {
    auto place = [&](const std::string &bytes) {
      const uint64_t offset = llvm::alignTo(end, kPageBytes);
      blobs_[&bytes] = {offset, bytes.size(), rlx::format::hash(bytesOf(bytes))};
      end = offset + bytes.size();
    };
    for (const auto &[name, bytes] : contents_.assets)
      place(bytes);
    for (const cpu::Code &code : code_)
      place(code.bytes);
    weightsOffset_ = llvm::alignTo(end, kPageBytes);
    pieces_.clear();
    const uint64_t weightsEnd = weightsOffset_ + weights_.size();
    for (uint64_t offset = weightsOffset_; offset < weightsEnd; offset = end) {
      end = std::min(weightsEnd, llvm::alignTo(offset + 1, kPieceBytes));
      pieces_.emplace_back(offset, end - offset, 0);
    }
    return end;
  }

  void writeWeights(const rlx::AtomicFile &file, int threads, const Progress &progress) {
    std::mutex reporting;
    uint64_t done = 0;
    inParallel(pieces_.size(), threads, [&](size_t index) {
      fb::Section &piece = pieces_[index];
      std::vector<std::byte> bytes(piece.size());
      weights_.render(piece.offset() - weightsOffset_, bytes);
      file.writeAt(piece.offset(), bytes);
      piece = {piece.offset(), piece.size(), rlx::format::hash(bytes)};
      const std::lock_guard lock(reporting);
      if (progress)
        progress(done += piece.size(), weights_.size());
    });
  }

  fb::Operand place(mlir::Value value, const ArenaPlan &arena) const {
    if (const auto slot = caches_.slots.find(value); slot != caches_.slots.end())
      return {slot->second.offset, slot->second.size, fb::Space::Cache, slot->second.group};
    if (const auto slot = arena.slots.find(value); slot != arena.slots.end())
      return {slot->second.offset, slot->second.size, fb::Space::Arena, 0};
    return {0, hir::widthOf(value) * sizeof(float), fb::Space::Output, 0};
  }

  std::vector<fb::Operand> operandsOf(hir::DispatchOp dispatch, const ArenaPlan &arena) const {
    std::vector<fb::Operand> operands;
    for (mlir::OpOperand &input : dispatch.getInputsMutable()) {
      if (!hir::isConstantTensor(input.get().getType())) {
        operands.push_back(place(input.get(), arena));
        continue;
      }
      const auto [offset, size] = weights_.extentOf(input);
      operands.emplace_back(weightsOffset_ + offset, size, fb::Space::Weights, 0);
    }
    for (const mlir::Value result : dispatch.getResults())
      operands.push_back(place(result, arena));
    return operands;
  }

  fb::RowSet rowsOf(hir::DispatchOp dispatch) {
    return dispatch.getRows() == forward_.getArgument(0) ? fb::RowSet::All : fb::RowSet::Asked;
  }

  Offset<fb::Variant> describe(FlatBufferBuilder &out, const cpu::Machine &machine,
                               const cpu::Code &code) {
    cpu::Target target(machine);
    const ArenaPlan arena(forward_, [&](mlir::Value tensor) { return target.rowBytes(tensor); });
    std::vector<Offset<fb::Kernel>> kernels;
    int64_t workspaceBytes = 0;
    int64_t scratchBytes = 0;
    for (const cpu::KernelInfo &kernel : code.kernels) {
      const auto name = out.CreateString(kernel.name);
      kernels.push_back(fb::CreateKernel(out, name, out.CreateVectorOfStrings(kernel.phases),
                                         kernel.streamedOperand));
      workspaceBytes = std::max(workspaceBytes, kernel.workspaceBytes);
      scratchBytes = std::max(scratchBytes, kernel.scratchBytes);
    }
    std::vector<Offset<fb::Dispatch>> dispatches;
    std::vector<fb::Operand> operands;
    fb::RowSet rows{};
    for (auto dispatch : forward_.getOps<hir::DispatchOp>()) {
      const auto kernel =
          std::ranges::find(code.kernels, dispatch.getKernel().str(), &cpu::KernelInfo::name);
      operands = operandsOf(dispatch, arena);
      rows = rowsOf(dispatch);
      dispatches.push_back(fb::CreateDispatchDirect(out, kernel - code.kernels.begin(), rows,
                                                    &operands,
                                                    describeWork(out, dispatch, target, weights_)));
    }
    Offset<fb::Dispatch> screen;
    if (const std::optional<WeightImage::Extent> copy = weights_.screenExtent()) {
      operands.emplace_back(weightsOffset_ + copy->offset, copy->size, fb::Space::Weights, 0);
      screen = fb::CreateDispatchDirect(out, kernels.size() - 1, rows, &operands);
    }
    std::vector features = {out.CreateString(machine.architecture)};
    for (const std::string &feature : machine.features)
      features.push_back(out.CreateString(feature));
    return fb::CreateVariantDirect(out, machine.name.c_str(), &features, &blobs_.at(&code.bytes),
                                   &kernels, &dispatches, arena.bytesPerRow, workspaceBytes,
                                   scratchBytes, screen);
  }

  flatbuffers::DetachedBuffer describe() {
    FlatBufferBuilder out;
    std::vector<Offset<fb::Variant>> variants;
    for (const auto &[machine, code] : llvm::zip(contents_.machines, code_))
      variants.push_back(describe(out, machine, code));
    std::vector<Offset<fb::Asset>> assets;
    assets.reserve(contents_.assets.size());
    for (const auto &[name, bytes] : contents_.assets)
      assets.push_back(fb::CreateAssetDirect(out, name.c_str(), &blobs_.at(&bytes)));
    std::vector<fb::CacheGroup> caches;
    caches.reserve(caches_.groups.size());
    for (const CachePlan::Group &group : caches_.groups)
      caches.emplace_back(group.pageBytes, group.window);
    uint64_t parameters = 0;
    fused_.walk([&](hir::WeightOp weight) { parameters += weight.getType().getNumElements(); });
    const int64_t vocabulary = hir::widthOf(forward_.front().getTerminator()->getOperand(0));
    fb::FinishPlanBuffer(out, fb::CreatePlanDirect(out, RLX_VERSION, contents_.architecture.c_str(),
                                                   contents_.precision.c_str(), vocabulary,
                                                   contents_.context, parameters,
                                                   weights_.bytesPerStep(), &pieces_, &assets,
                                                   &caches, &variants));
    return out.Release();
  }

  mlir::ModuleOp fused_;
  mlir::func::FuncOp forward_;
  const PlanContents &contents_;
  const WeightImage weights_;
  const CachePlan caches_;
  /// One for each machine.
  std::vector<cpu::Code> code_;
  /// The places of assets and code.
  std::map<const std::string *, fb::Section> blobs_;
  uint64_t weightsOffset_ = 0;
  std::vector<fb::Section> pieces_;
};

} // namespace

void writePlan(mlir::ModuleOp fused, const PlanContents &contents,
               const std::filesystem::path &path, int threads, const Progress &progress) {
  PlanWriter(fused, contents).write(path, threads, progress);
}

} // namespace rlxc
