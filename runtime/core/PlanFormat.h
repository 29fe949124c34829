#pragma once

// A plan file is a Header, the FlatBuffer of Plan.fbs, and then the sections that it points to.

#include "runtime/support/File.h"

#include <array>
#include <cstdint>

namespace rlx::format {

inline constexpr std::array<char, 8> kMagic = {'R', 'L', 'X', 'P', 'L', 'A', 'N', '\0'};
inline constexpr uint32_t kFormatVersion = 1;
/// The longest context that a plan may have.
inline constexpr int64_t kMaxContext = int64_t{1} << 24;

/// Little-endian, as is the whole file.
struct Header {
  std::array<char, 8> magic;
  uint32_t version;
  uint32_t descriptionBytes;
  uint64_t descriptionHash;
  uint64_t fileBytes;
};

uint64_t hash(Bytes bytes);

} // namespace rlx::format
