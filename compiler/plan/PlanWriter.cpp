#include "compiler/plan/PlanWriter.h"

#include "runtime/core/PlanFormat.h"

#include <atomic>
#include <deque>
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
  explicit PlanWriter(const PlanContents &contents) : contents_(contents) {
    for (const FusedGraph &graph : contents.graphs)
      graphs_.emplace_back(graph, contents.machines, contents.weights);
  }

  void write(const std::filesystem::path &path, int threads, const Progress &progress) {
    rlx::AtomicFile file(path);
    const size_t machines = contents_.machines.size();
    inParallel(graphs_.size() * machines, threads,
               [&](size_t index) { graphs_[index / machines].generateCode(index % machines); });

    // Offsets and hashes are of fixed size, so a draft gives the description's size. Moving the
    // weights can add one piece, which has room here.
    placeSections(0);
    const uint64_t fileBytes =
        placeSections(sizeof(rlx::format::Header) + describe().size() + 2 * sizeof(fb::Section));
    if (pieces_.empty()) // Without weights, nothing else reaches the end of the last page.
      file.writeAt(fileBytes - 1, std::array<std::byte, 1>());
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
    for (const GraphImage &graph : graphs_)
      for (const cpu::Code &code : graph.code)
        place(code.bytes);
    for (GraphImage &graph : graphs_) {
      graph.weightsOffset = llvm::alignTo(end, kPageBytes);
      end = graph.weightsOffset + graph.weights.size();
    }
    pieces_.clear();
    const uint64_t weightsEnd = end;
    for (uint64_t offset = graphs_.front().weightsOffset; offset < weightsEnd; offset = end) {
      end = std::min(weightsEnd, llvm::alignTo(offset + 1, kPieceBytes));
      pieces_.emplace_back(offset, end - offset, 0);
    }
    return end;
  }

  void writeWeights(const rlx::AtomicFile &file, int threads, const Progress &progress) {
    std::mutex reporting;
    uint64_t done = 0;
    uint64_t total = 0;
    for (const fb::Section &piece : pieces_)
      total += piece.size();
    inParallel(pieces_.size(), threads, [&](size_t index) {
      fb::Section &piece = pieces_[index];
      std::vector<std::byte> bytes(piece.size());
      for (const GraphImage &graph : graphs_)
        if (const uint64_t start = std::max(graph.weightsOffset, piece.offset());
            start < piece.offset() + piece.size())
          graph.weights.render(start - graph.weightsOffset,
                               std::span(bytes).subspan(start - piece.offset()));
      file.writeAt(piece.offset(), bytes);
      piece = {piece.offset(), piece.size(), rlx::format::hash(bytes)};
      const std::lock_guard lock(reporting);
      if (progress)
        progress(done += piece.size(), total);
    });
  }

  flatbuffers::DetachedBuffer describe() {
    FlatBufferBuilder out;
    GraphImage::Shared shared{contents_.architecture, blobs_};
    std::vector<Offset<fb::Plan>> towers;
    for (GraphImage &tower : llvm::drop_begin(graphs_))
      towers.push_back(tower.describe(out, shared));
    shared.towers = std::move(towers);
    shared.weights = pieces_;
    for (const auto &[name, bytes] : contents_.assets)
      shared.assets.push_back(fb::CreateAssetDirect(out, name.c_str(), &blobs_.at(&bytes)));
    fb::FinishPlanBuffer(out, graphs_.front().describe(out, shared));
    return out.Release();
  }

  const PlanContents &contents_;
  std::deque<GraphImage> graphs_;
  /// The places of assets and code.
  std::map<const std::string *, fb::Section> blobs_;
  std::vector<fb::Section> pieces_;
};

} // namespace

void writePlan(const PlanContents &contents, const std::filesystem::path &path, int threads,
               const Progress &progress) {
  PlanWriter(contents).write(path, threads, progress);
}

} // namespace rlxc
