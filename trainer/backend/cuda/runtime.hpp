// Owners of the CUDA runtime's streams, events and memory.
#pragma once

#include <cuda_runtime.h>

#include <memory>
#include <span>
#include <string_view>

#include "wire/error.hpp"

namespace glmfeed::cuda {

class OutOfMemory : public Error {
 public:
  explicit OutOfMemory(const std::string& message) : Error(Fault::run, message) {}
};

// Throws unless `status` is a success. `action` completes "the GPU failed to".
void check(cudaError_t status, std::string_view action);

// Deletes a handle of a C library.
template <auto destroy>
struct Destroy {
  void operator()(auto* handle) const { static_cast<void>(destroy(handle)); }
};
template <class Handle, auto destroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroy<destroy>>;

class Event {
 public:
  Event();
  [[nodiscard]] cudaEvent_t get() const { return event_.get(); }
  // Puts this thread to sleep until the work before the last record is done.
  void wait() const;

 private:
  Owned<cudaEvent_t, cudaEventDestroy> event_;
};

// Runs beside every other stream, the default one included.
class Stream {
 public:
  Stream();
  [[nodiscard]] cudaStream_t get() const { return stream_.get(); }
  void copy(void* to, const void* from, int64_t bytes, cudaMemcpyKind kind) const;
  void zero(void* memory, int64_t bytes) const;
  void record(const Event& event) const;
  void follow(const Event& event) const;
  void wait() const;

  // Returns once `values` may be changed, which holds for any memory that is not pinned.
  template <class T>
  void upload(T* to, std::span<const T> values) const {
    copy(to, values.data(), values.size_bytes(), cudaMemcpyHostToDevice);
  }
  // Returns once the values are there.
  void download(std::span<double> values, const double* from) const;

 private:
  Owned<cudaStream_t, cudaStreamDestroy> stream_;
};

// Arrays start at multiples of this many bytes, as the libraries and coalesced reads like it.
constexpr int64_t aligned_size(int64_t bytes) { return (bytes + 255) / 256 * 256; }

// Memory that only grows, since freeing any waits for the whole device.
class Memory {
 public:
  enum class Place { device, pinned };
  explicit Memory(Place place = Place::device);

  // Room for `count` elements. What was there is lost if it grows. Throws OutOfMemory.
  template <class T>
  T* reserve(int64_t count) {
    grow(count * static_cast<int64_t>(sizeof(T)));
    return data<T>();
  }
  template <class T>
  [[nodiscard]] T* data() const {
    return static_cast<T*>(memory_.get());
  }
  [[nodiscard]] int64_t bytes() const { return bytes_; }

 private:
  void grow(int64_t bytes);

  Place place_;
  std::unique_ptr<void, cudaError_t (*)(void*)> memory_;
  int64_t bytes_ = 0;
};

int64_t free_device_bytes();

}  // namespace glmfeed::cuda
