#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <memory_resource>
#include <type_traits>

namespace rlx::jinja {

/// The memory and the limits of one rendering. While it lives, all syntax and values made on its
/// thread are in it. They are freed together, so values copy as plain bytes and may form cycles.
class Heap {
public:
  Heap();
  ~Heap();
  Heap(const Heap &) = delete;
  Heap &operator=(const Heap &) = delete;

  static void *allocate(size_t bytes);
  /// Counts work, and fails past the limit. Whatever loops over a value must call it.
  static void spend(size_t steps);
  static void spendOnBytes(size_t bytes) { spend(1 + bytes / 16); }

  /// Counts a level of recursion for as long as it lives, and fails past the limit.
  struct Level {
    Level();
    ~Level();
    Level(const Level &) = delete;
    Level &operator=(const Level &) = delete;
  };

private:
  std::pmr::monotonic_buffer_resource memory_;
  size_t bytes_ = 0;
  size_t steps_ = 0;
  int depth_ = 0;
};

template <class T> T *make(const T &value) {
  static_assert(std::is_trivially_destructible_v<T>);
  return new (Heap::allocate(sizeof(T))) T(value);
}

/// A view of items on the heap. Appending never changes what another slice sees: it writes in place
/// only past all that is in use, and otherwise moves to a block with room to spare. So a template
/// that repeats `a = a + b` takes linear time.
template <class T> class Slice {
public:
  Slice() = default;
  Slice(std::initializer_list<T> items) {
    std::uninitialized_copy(items.begin(), items.end(), extend(items.size()));
  }

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T *begin() const { return block_ ? reinterpret_cast<T *>(block_ + 1) + offset_ : nullptr; }
  T *end() const { return begin() + size_; }
  T &operator[](size_t index) const { return begin()[index]; }

  Slice sub(size_t from, size_t to) const {
    Slice part = *this;
    part.offset_ += from;
    part.size_ = to - from;
    return part;
  }

  /// Adds `count` items, which the caller must then write.
  T *extend(size_t count) {
    Heap::spendOnBytes(bytesOf(count));
    const size_t size = size_ + count;
    if (!block_ || offset_ + size_ != block_->used || offset_ + size > block_->capacity) {
      Heap::spendOnBytes(bytesOf(size_));
      const size_t capacity = empty() ? size : 2 * size;
      const T *old = begin();
      block_ = new (Heap::allocate(sizeof(Block) + bytesOf(capacity))) Block{0, capacity};
      offset_ = 0;
      std::uninitialized_copy_n(old, size_, begin());
    }
    size_ = size;
    block_->used = offset_ + size;
    return end() - count;
  }
  void push(T item) { *extend(1) = item; }
  void append(Slice other) {
    if (empty())
      *this = other;
    else if (!other.empty())
      std::uninitialized_copy_n(other.begin(), other.size(), extend(other.size()));
  }

  /// Empties it for reuse. No other slice may share its items.
  void recycle() {
    if (block_)
      block_->used = offset_;
    size_ = 0;
  }

private:
  static size_t bytesOf(size_t count) { return count * sizeof(T[1]); }

  /// The items follow it.
  struct Block {
    size_t used;
    size_t capacity;
  };

  Block *block_ = nullptr;
  uint32_t offset_ = 0;
  uint32_t size_ = 0;
};

} // namespace rlx::jinja
