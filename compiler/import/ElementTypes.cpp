#include "compiler/import/ElementTypes.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace rlxc {
namespace {

float fromBf16(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

/// Has no branches and does no arithmetic on subnormal floats, so that loops over it vectorise.
float fromF16(uint16_t bits) {
  constexpr uint32_t kRebias = (127 - 15) << 23;
  const int32_t magnitude = bits & 0x7fff;
  // Rebiasing twice turns the exponent of infinities and NaNs, 31, into 255.
  const uint32_t normal = (magnitude << 13) + (magnitude >= 0x7c00 ? 2 * kRebias : kRebias);
  const auto subnormal = std::bit_cast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
  return std::bit_cast<float>((magnitude < 0x400 ? subnormal : normal) | (bits & 0x8000U) << 16);
}

template <class T> T load(const std::byte *in) {
  T value;
  std::memcpy(&value, in, sizeof value);
  return value;
}

template <float Convert(uint16_t)> void widen(const std::byte *in, std::span<float> out) {
  for (size_t i = 0; i < out.size(); ++i)
    out[i] = Convert(load<uint16_t>(in + 2 * i));
}

void copyFloats(const std::byte *in, std::span<float> out) {
  std::memcpy(out.data(), in, out.size_bytes());
}

/// Each run of `Run` bytes holds `Run` codes in its low nibbles, and the next in its high ones.
template <size_t Run, size_t Size>
void unpackNibbles(const uint8_t (&nibbles)[Size], QuantizedBlock &out) {
  for (size_t run = 0; run < Size; run += Run) {
    for (size_t i = 0; i < Run; ++i) {
      out.codes[2 * run + i] = nibbles[run + i] & 15;
      out.codes[2 * run + Run + i] = nibbles[run + i] >> 4;
    }
  }
}

/// Bit i of the four bytes is the fifth bit of code i.
void addFifthBits(const uint8_t (&bits)[4], QuantizedBlock &out) {
  for (size_t byte = 0; byte < 4; ++byte) {
    // Byte i of the product keeps bit i, and the sum carries that bit to the top of its byte.
    const uint64_t picked = bits[byte] * 0x0101010101010101ULL & 0x8040201008040201ULL;
    const uint64_t fifths = (picked + 0x7f7f7f7f7f7f7f7fULL) >> 3 & 0x1010101010101010ULL;
    const auto spread = std::bit_cast<std::array<uint8_t, 8>>(fifths);
    for (size_t i = 0; i < 8; ++i)
      out.codes[8 * byte + i] |= spread[i];
  }
}

/// What the types of GGUF have in common. Each one's members are its bytes in the file.
template <size_t Weights, size_t Group, int ZeroPoint> struct Block {
  static constexpr size_t kWeights = Weights;
  static constexpr size_t kGroup = Group;
  static int level(uint8_t code) { return code - ZeroPoint; }
};

struct Q80 : Block<32, 32, 128> {
  uint16_t scale;
  uint8_t signedCodes[32];

  void unpack(QuantizedBlock &out) const {
    for (size_t i = 0; i < kWeights; ++i)
      out.codes[i] = signedCodes[i] ^ 128;
  }
};

struct Q40 : Block<32, 32, 8> {
  uint16_t scale;
  uint8_t nibbles[16];

  void unpack(QuantizedBlock &out) const { unpackNibbles<16>(nibbles, out); }
};

struct Iq4Nl : Q40 {
  static int level(uint8_t code) { return kIq4Levels[code]; }
};

struct Q41 : Block<32, 32, 0> {
  uint16_t scale;
  uint16_t base;
  uint8_t nibbles[16];

  void unpack(QuantizedBlock &out) const {
    out.base = base;
    unpackNibbles<16>(nibbles, out);
  }
};

struct Q50 : Block<32, 32, 16> {
  uint16_t scale;
  uint8_t fifthBits[4];
  uint8_t nibbles[16];

  void unpack(QuantizedBlock &out) const {
    unpackNibbles<16>(nibbles, out);
    addFifthBits(fifthBits, out);
  }
};

struct Q51 : Block<32, 32, 0> {
  uint16_t scale;
  uint16_t base;
  uint8_t fifthBits[4];
  uint8_t nibbles[16];

  void unpack(QuantizedBlock &out) const {
    out.base = base;
    unpackNibbles<16>(nibbles, out);
    addFifthBits(fifthBits, out);
  }
};

/// The start of Q4_K and Q5_K: a scale and a base of six bits for each of eight groups. Groups 0
/// to 3 have the low bits of `scales` and `bases`. The others have a nibble of `rest`, under the
/// top two bits of those.
struct GroupedBlock : Block<256, 32, 0> {
  uint16_t scale;
  uint16_t negatedBase;
  uint8_t scales[4];
  uint8_t bases[4];
  uint8_t rest[4];

  void unpackGroups(QuantizedBlock &out) const {
    out.base = negatedBase ^ 0x8000;
    for (size_t i = 0; i < 4; ++i) {
      out.groupScales[i] = scales[i] & 63;
      out.groupBases[i] = bases[i] & 63;
      out.groupScales[4 + i] = (rest[i] & 15) | scales[i] >> 6 << 4;
      out.groupBases[4 + i] = rest[i] >> 4 | bases[i] >> 6 << 4;
    }
  }
};

struct Q4K : GroupedBlock {
  uint8_t nibbles[128];

  void unpack(QuantizedBlock &out) const {
    unpackGroups(out);
    unpackNibbles<32>(nibbles, out);
  }
};

struct Q5K : GroupedBlock {
  /// Bit g of byte i belongs to code i of group g.
  uint8_t fifthBits[32];
  uint8_t nibbles[128];

  void unpack(QuantizedBlock &out) const {
    unpackGroups(out);
    unpackNibbles<32>(nibbles, out);
    for (size_t group = 0; group < 8; ++group)
      for (size_t i = 0; i < 32; ++i)
        out.codes[32 * group + i] |= (fifthBits[i] >> group & 1) << 4;
  }
};

struct Q6K : Block<256, 16, 32> {
  uint8_t nibbles[128];
  /// For each half of the block, pair p of byte i tops code 32 p + i.
  uint8_t topPairs[2][32];
  std::array<int8_t, 16> groupScales;
  uint16_t scale;

  void unpack(QuantizedBlock &out) const {
    out.groupScales = groupScales;
    unpackNibbles<64>(nibbles, out);
    for (size_t run = 0; run < 8; ++run)
      for (size_t i = 0; i < 32; ++i)
        out.codes[32 * run + i] |= (topPairs[run / 4][i] >> run % 4 * 2 & 3) << 4;
  }
};

template <class Stored> void unpackBlocks(const std::byte *in, std::span<QuantizedBlock> out) {
  for (QuantizedBlock &block : out) {
    const auto stored = load<Stored>(in);
    in += sizeof stored;
    // `out` may hold blocks of another type.
    block.scale = stored.scale;
    block.base = 0;
    block.groupScales = block.groupBases = {1};
    stored.unpack(block);
  }
}

template <class Stored> void decodeBlocks(const std::byte *in, std::span<float> out) {
  QuantizedBlock block;
  for (size_t first = 0; first < out.size(); first += Stored::kWeights, in += sizeof(Stored)) {
    unpackBlocks<Stored>(in, {&block, 1});
    for (size_t group = 0; group < Stored::kWeights / Stored::kGroup; ++group) {
      const float scale = fromF16(block.scale) * block.groupScales[group];
      const float base = fromF16(block.base) * block.groupBases[group];
      for (size_t i = group * Stored::kGroup; i < (group + 1) * Stored::kGroup; ++i)
        out[first + i] = scale * Stored::level(block.codes[i]) + base;
    }
  }
}

template <class Stored> constexpr ElementType quantized(std::string_view name) {
  static_assert(std::has_unique_object_representations_v<Stored>, "a block has no padding");
  return {name, Stored::kWeights, sizeof(Stored), decodeBlocks<Stored>, unpackBlocks<Stored>};
}

constexpr ElementType kTypes[] = {
    {"F32", 1, 4, copyFloats}, {"F16", 1, 2, widen<fromF16>}, {"BF16", 1, 2, widen<fromBf16>},
    quantized<Q80>("Q8_0"),    quantized<Q40>("Q4_0"),        quantized<Q41>("Q4_1"),
    quantized<Q50>("Q5_0"),    quantized<Q51>("Q5_1"),        quantized<Q4K>("Q4_K"),
    quantized<Q5K>("Q5_K"),    quantized<Q6K>("Q6_K"),        quantized<Iq4Nl>("IQ4_NL")};

} // namespace

const ElementType *findElementType(std::string_view name) {
  const ElementType *found = std::ranges::find(kTypes, name, &ElementType::name);
  return found == std::end(kTypes) ? nullptr : found;
}

std::string elementTypeNames() {
  std::string names;
  for (const ElementType &type : kTypes)
    names.append(names.empty() ? "" : ", ").append(type.name);
  return names;
}

} // namespace rlxc
