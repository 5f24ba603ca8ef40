// Memory that is shared without copying: a mapped file, a received frame or a filled buffer.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

namespace glmfeed {

constexpr int64_t kibibyte = 1024;
constexpr int64_t mebibyte = 1024 * kibibyte;
constexpr int64_t gibibyte = 1024 * mebibyte;
// The limit on rows in a data set, and on bytes in a file.
constexpr int64_t max_count = int64_t{1} << 50U;

// A read-only view that keeps its memory alive. The owner may be released on any thread.
class Bytes {
 public:
  Bytes() = default;
  Bytes(std::shared_ptr<const void> owner, const void* data, int64_t size)
      : owner_(std::move(owner)), data_(static_cast<const std::byte*>(data)), size_(size) {}

  static Bytes copy_of(const void* data, int64_t size);
  static Bytes copy_of(std::string_view text) { return copy_of(text.data(), std::ssize(text)); }

  template <class T>
  static Bytes adopt(std::vector<T> values) {
    const auto owner = std::make_shared<std::vector<T>>(std::move(values));
    return {owner, owner->data(), std::ssize(*owner) * static_cast<int64_t>(sizeof(T))};
  }

  [[nodiscard]] const std::byte* data() const { return data_; }
  [[nodiscard]] int64_t size() const { return size_; }
  [[nodiscard]] Bytes slice(int64_t offset, int64_t size) const {
    return {owner_, data_ + offset, size};
  }
  [[nodiscard]] std::string_view text() const {
    return {reinterpret_cast<const char*>(data_), static_cast<size_t>(size_)};
  }
  // These bytes, copied only if they do not start at a multiple of `alignment`.
  [[nodiscard]] Bytes aligned(int64_t alignment) const;

  // The bytes must be aligned for T.
  template <class T>
  [[nodiscard]] std::span<const T> as() const {
    return {reinterpret_cast<const T*>(data_), static_cast<size_t>(size_) / sizeof(T)};
  }

 private:
  std::shared_ptr<const void> owner_;
  const std::byte* data_ = nullptr;
  int64_t size_ = 0;
};

// Uninitialized memory, aligned to a cache line, to fill and then share.
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(int64_t size);

  template <class T = std::byte>
  [[nodiscard]] T* data() const {
    return static_cast<T*>(memory_.get());
  }
  [[nodiscard]] int64_t size() const { return size_; }
  [[nodiscard]] Bytes share() const { return {memory_, memory_.get(), size_}; }

 private:
  std::shared_ptr<void> memory_;
  int64_t size_ = 0;
};

// Makes the C allocator a buffer pool: freed frames stay mapped and are handed out again.
// libzmq allocates every received frame, and faulting in fresh pages would cost more than the
// transfer. This changes the whole process, so only a front end calls it, before any thread starts.
void keep_freed_memory_mapped();

}  // namespace glmfeed
