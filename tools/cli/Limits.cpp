#include "tools/cli/Limits.h"

#include "runtime/core/ThreadPool.h"
#include "tools/cli/Workload.h"

#include <sys/mman.h>

#include <algorithm>
#include <functional>

namespace rlxc::cli {
namespace {

using rlx::Arithmetic;

/// A loop of nothing but multiply-adds, in enough independent chains to fill every unit.
struct PeakLoop {
  Arithmetic arithmetic;
  /// The extension that it needs.
  std::string_view feature;
  /// The multiply-adds of one link of a chain.
  int products;
  void (*run)(int64_t rounds);
};

// In a link, \r is the chain's register. Where several loops fit a variant, the first is its best.
// clang-format off
#if defined(__x86_64__)
constexpr int kChains = 12;
#define RLX_LOOP(link, end)                                                                        \
  [](int64_t rounds) {                                                                             \
    asm volatile(".irp r,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14\n xorps %%xmm\\r, %%xmm\\r\n .endr\n"  \
                 ".p2align 6\n 1: .irp r,0,1,2,3,4,5,6,7,8,9,10,11\n" link "\n .endr\n"            \
                 "dec %0\n jnz 1b\n" end                                                           \
                 : "+r"(rounds) :                                                                  \
                 : "cc", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8",   \
                   "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14");                           \
  }
#define RLX_FUSED(op, v) RLX_LOOP(op " %%" v "13, %%" v "14, %%" v "\\r", "vzeroupper")
#define RLX_PAIRS(v)                                                                               \
  RLX_LOOP("vpmaddubsw %%" v "13, %%" v "14, %%" v "12\n"                                          \
           "vpaddw %%" v "12, %%" v "\\r, %%" v "\\r", "vzeroupper")
#define RLX_SSE(multiply, add)                                                                     \
  RLX_LOOP("movaps %%xmm13, %%xmm12\n" multiply " %%xmm14, %%xmm12\n" add " %%xmm12, %%xmm\\r", "")
constexpr PeakLoop kPeakLoops[] = {
    {Arithmetic::F32, "avx512f", 16, RLX_FUSED("vfmadd231ps", "zmm")},
    {Arithmetic::F32, "fma", 8, RLX_FUSED("vfmadd231ps", "ymm")},
    {Arithmetic::F32, "sse4.2", 4, RLX_SSE("mulps", "addps")},
    {Arithmetic::Bf16, "avx512bf16", 32, RLX_FUSED("vdpbf16ps", "zmm")},
    {Arithmetic::Int8, "avx512vnni", 64, RLX_FUSED("vpdpbusd", "zmm")},
    {Arithmetic::Int8, "avx512bw", 64, RLX_PAIRS("zmm")},
    {Arithmetic::Int8, "avxvnni", 32, RLX_FUSED("%{vex%} vpdpbusd", "ymm")},
    {Arithmetic::Int8, "avx2", 32, RLX_PAIRS("ymm")},
    {Arithmetic::Int8, "sse4.2", 16, RLX_SSE("pmaddubsw", "paddw")}};
#define RLX_CLONES __attribute__((target_clones("avx512f", "avx2", "default")))
#else
constexpr int kChains = 20;
#define RLX_CHAINS "0,1,2,3,4,5,6,7,16,17,18,19,20,21,22,23,24,25,26,27"
#define RLX_LOOP(link)                                                                             \
  [](int64_t rounds) {                                                                             \
    asm volatile(".arch_extension dotprod\n .irp r," RLX_CHAINS ",28\n movi v\\r\\().16b, 0\n"     \
                 ".endr\n 1:\n .irp r," RLX_CHAINS "\n" link "\n .endr\n subs %0, %0, 1\n b.ne 1b" \
                 : "+r"(rounds) :                                                                  \
                 : "cc", "v0", "v1", "v2", "v3", "v4", "v5", "v6", "v7", "v16", "v17", "v18",      \
                   "v19", "v20", "v21", "v22", "v23", "v24", "v25", "v26", "v27", "v28");          \
  }
constexpr PeakLoop kPeakLoops[] = {
    {Arithmetic::F32, "neon", 4, RLX_LOOP("fmla v\\r\\().4s, v28.4s, v28.4s")},
    {Arithmetic::Int8, "dotprod", 16, RLX_LOOP("sdot v\\r\\().4s, v28.16b, v28.16b")},
    {Arithmetic::Int8, "neon", 8, RLX_LOOP("smlal v\\r\\().8h, v28.8b, v28.8b")}};
#define RLX_CLONES
#endif
// clang-format on

using Line = uint64_t __attribute__((vector_size(64)));
constexpr size_t kHugePageBytes = 2 << 20;

/// Reads `count` lines as equal streams side by side. Processors differ in how many suit them.
RLX_CLONES void readLines(const Line *lines, size_t count, size_t streams) {
  const size_t length = count / streams;
  Line sum = {};
  for (size_t at = 0; at < length; at += 2)
    for (const Line *line = lines + at; line < lines + count; line += length)
      sum ^= line[0] ^ line[1];
  asm volatile("" : : "m"(sum));
}

/// Times tasks on the kind of pool that runs a plan.
class Stopwatch {
public:
  explicit Stopwatch(int threads) : pool_(threads, 1, rlx::abi::kAlignment) {}

  int threads() const { return pool_.threads(); }

  double bestSeconds(int runs, int tasks, const std::function<void(int64_t task)> &work) {
    struct Launch : rlx::abi::Launch {
      const std::function<void(int64_t)> *work;
    };
    const Launch launch{{}, &work};
    auto run = [](const rlx::abi::Launch *self, int64_t task, std::byte *) {
      (*static_cast<const Launch *>(self)->work)(task);
    };
    const rlx::Job job{run, &launch, tasks};
    double best = std::numeric_limits<double>::infinity();
    for (int index = 0; index < runs; ++index)
      best = std::min(best, secondsFor([&] { pool_.run({&job, 1}); }));
    return best;
  }

private:
  rlx::ThreadPool pool_;
};

double measureReading(Stopwatch &stopwatch) {
  // Far more than the threads' caches hold, yet quick to fill.
  const size_t bytes = std::clamp<size_t>(24 * stopwatch.threads(), 1024, 4096) << 20;
  constexpr size_t kTaskBytes = 2 * kHugePageBytes;
  const int tasks = bytes / kTaskBytes;
  const rlx::Mapping memory = rlx::Mapping::ofZeros(bytes);
  madvise(memory.data(), bytes, MADV_HUGEPAGE);
  // Pages that were never written would all be one page of zeros.
  stopwatch.bestSeconds(1, tasks, [&](int64_t task) {
    for (size_t offset = 0; offset < kTaskBytes; offset += 4096)
      memory.data()[task * kTaskBytes + offset] = std::byte{1};
  });
  double rate = 0;
  for (const size_t streams : {1, 2, 4, 8}) {
    const double seconds = stopwatch.bestSeconds(3, tasks, [&](int64_t task) {
      readLines(reinterpret_cast<const Line *>(memory.data() + task * kTaskBytes),
                kTaskBytes / sizeof(Line), streams);
    });
    rate = std::max(rate, tasks * kTaskBytes / seconds);
  }
  return rate;
}

double measurePeak(Stopwatch &stopwatch, const PeakLoop &loop) {
  constexpr int64_t kRounds = 50'000;
  const int tasks = 32 * stopwatch.threads();
  const double seconds = stopwatch.bestSeconds(10, tasks, [&](int64_t) { loop.run(kRounds); });
  return 2.0 * loop.products * kChains * kRounds * tasks / seconds;
}

} // namespace

Limits Limits::measure(const rlx::PlanInfo::Variant &variant, int threads) {
  Stopwatch stopwatch(threads);
  Limits limits{.readBytesPerSecond = measureReading(stopwatch)};
  for (const PeakLoop &loop : kPeakLoops)
    if (std::ranges::count(variant.features, loop.feature) > 0 &&
        !limits.operationsPerSecond.contains(loop.arithmetic))
      limits.operationsPerSecond[loop.arithmetic] = measurePeak(stopwatch, loop);
  return limits;
}

} // namespace rlxc::cli
