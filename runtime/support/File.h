#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <utility>

namespace rlx {

using Bytes = std::span<const std::byte>;

/// An open file descriptor that closes itself.
class Descriptor {
public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor &&other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor &operator=(Descriptor &&other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  int get() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }
  /// The name under /proc by which the open file can be reached.
  std::string procPath() const;

private:
  int number_;
};

/// The whole of a file or pipe, byte for byte. Fails once it passes `limit` bytes.
std::string readFile(const std::filesystem::path &path, uint64_t limit = uint64_t{1} << 30);

/// A range of address space that unmaps itself. Moving it does not move the bytes.
class Mapping {
public:
  Mapping() = default;
  Mapping(Mapping &&other) noexcept : bytes_(std::exchange(other.bytes_, {})) {}
  Mapping &operator=(Mapping &&other) noexcept {
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~Mapping();

  /// A whole regular file, read-only.
  static Mapping ofFile(const std::filesystem::path &path);
  /// Writable zeros, which take up memory only once they are touched.
  static Mapping ofZeros(uint64_t size);

  std::byte *data() const { return bytes_.data(); }
  size_t size() const { return bytes_.size(); }
  Bytes bytes() const { return bytes_; }

private:
  std::span<std::byte> bytes_;
};

/// Drops a part of a mapped file from this process's memory. It is read again if it is touched.
void releasePages(Bytes partOfFile);

/// A file that appears at its path, whole, on commit(). Until then an older file there is
/// untouched, and if the process fails or is killed nothing is left behind.
class AtomicFile {
public:
  explicit AtomicFile(const std::filesystem::path &path);
  ~AtomicFile();
  AtomicFile(const AtomicFile &) = delete;
  AtomicFile &operator=(const AtomicFile &) = delete;

  /// May be called from several threads at once.
  void writeAt(uint64_t offset, Bytes bytes) const;
  void commit();

private:
  std::filesystem::path path_;
  std::filesystem::path temporary_;
  Descriptor file_;
  bool named_ = false;
};

} // namespace rlx
