// Owners of the CUDA runtime's streams, events and memory.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

namespace glmfeed::trainer::cuda {

// Throws unless `status` is a success. `action` completes "the GPU failed to".
void check(cudaError_t status, std::string_view action);

// Owns a handle of a C library, with the function that destroys it.
template <class Handle, class Status = cudaError_t>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Status (*)(Handle)>;

// Makes a card this thread's current one, for good.
void use_card(int card);

// Makes a card the current one of a thread that is the caller's, and then puts back its own.
class CardScope {
 public:
  // A failure is left to the next call, which it makes fail too.
  explicit CardScope(int card) noexcept;
  CardScope(const CardScope&) = delete;
  CardScope& operator=(const CardScope&) = delete;
  ~CardScope();

 private:
  int card_;
  int callers_card_;
};

// Events, streams and device memory belong to the card that is current when they are made. A thread
// sleeps while it waits for an event.
Owned<cudaEvent_t> make_event();

// Runs beside every other stream, the default one included.
class Stream {
 public:
  Stream();
  [[nodiscard]] cudaStream_t get() const { return stream_.get(); }
  void copy(void* to, const void* from, int64_t bytes, cudaMemcpyKind kind) const;
  void zero(double* values, int64_t count) const;
  void record(cudaEvent_t event) const;
  void wait() const;
  // Returns once the values are there.
  void download(std::span<double> values, const double* from) const;

 private:
  Owned<cudaStream_t> stream_{nullptr, cudaStreamDestroy};
};

// Arrays start at multiples of this many bytes, as the libraries and coalesced reads like it.
constexpr int64_t aligned_size(int64_t bytes) { return (bytes + 255) / 256 * 256; }

// The room for `count` float64 values after which another array can start. Early CUDA 12's cuSPARSE
// needs multiples of 16 bytes.
constexpr int64_t padded_count(int64_t count) { return count + count % 2; }

// Memory that only grows, since freeing any may stall the whole device.
class Memory {
 public:
  enum class Place { device, pinned };
  // Before any memory is freed, it waits for `user`: the stream in which its last use ends. That
  // must outlive it.
  explicit Memory(const Stream& user, Place place = Place::device)
      : memory_(nullptr, {&user, place}) {}

  // Room for `count` elements. What was there is lost if it grows. Throws OutOfMemory.
  template <class T>
  T* reserve(int64_t count) {
    grow(count * static_cast<int64_t>(sizeof(T)));
    return data<T>();
  }
  // Reserves room for the values and copies them there. Returns once they may be changed.
  template <class T>
  void upload(std::span<const T> values) {
    const Stream& stream = *memory_.get_deleter().user;
    stream.copy(reserve<T>(std::ssize(values)), values.data(), values.size_bytes(),
                cudaMemcpyHostToDevice);
    stream.wait();
  }
  template <class T>
  [[nodiscard]] T* data() const {
    return static_cast<T*>(memory_.get());
  }
  [[nodiscard]] int64_t bytes() const { return bytes_; }

 private:
  struct Free {
    void operator()(void* memory) const;

    const Stream* user;
    Place place;
  };

  void grow(int64_t bytes);

  std::unique_ptr<void, Free> memory_;
  int64_t bytes_ = 0;
};

int64_t free_device_bytes();

}  // namespace glmfeed::trainer::cuda
