// Owners of the CUDA runtime's streams, events and memory.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string_view>

namespace glmfeed::trainer::cuda {

// Throws unless `status` is a success. `action` completes "the GPU failed to".
void check(cudaError_t status, std::string_view action);

// Owns a handle of the CUDA runtime, with the function that destroys it.
template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, cudaError_t (*)(Handle)>;

// Makes a card this thread's current one, for good.
void use_card(int card);

// Makes a card the current one of a thread that is the caller's, and then puts back its own. It
// does not put back one that was never used, since that would take a context's memory there.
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

// What a thread does until an event has come. Waking it can take longer than a short copy.
enum class Waiting { sleeps, spins };
// Events, streams and device memory belong to the card that is current when they are made.
Owned<cudaEvent_t> make_event(Waiting waiting = Waiting::sleeps);
void wait_for_event(cudaEvent_t event);

// Runs beside every other stream, the default one included.
class Stream {
 public:
  Stream();
  [[nodiscard]] cudaStream_t get() const { return stream_.get(); }
  void copy(void* to, const void* from, int64_t bytes, cudaMemcpyKind kind) const;
  void download(double* to, const double* from, int64_t count) const;
  void zero(double* values, int64_t count) const;
  void record(cudaEvent_t event) const;
  void wait() const;
  // Later work on this stream waits for the event, and the caller does not.
  void follow(cudaEvent_t event) const;

 private:
  Owned<cudaStream_t> stream_{nullptr, cudaStreamDestroy};
};

// Arrays start at multiples of this many bytes, which is what the card reads at a time.
constexpr int64_t array_alignment = 32;
constexpr int64_t aligned_size(int64_t bytes) {
  return (bytes + array_alignment - 1) / array_alignment * array_alignment;
}

// Frees some of the card's memory. Returns false if there is none to free.
using MakeRoom = std::function<bool()>;

// Memory that only grows, since freeing any may stall the whole device.
class Memory {
 public:
  enum class Place { device, pinned };
  // Before any memory is freed, it waits for `user`: the stream in which its last use ends. That
  // must outlive it.
  explicit Memory(const Stream& user, Place place = Place::device)
      : memory_(nullptr, {&user, place}) {}
  Memory(const Stream& user, MakeRoom make_room)
      : memory_(nullptr, {&user, Place::device}), make_room_(std::move(make_room)) {}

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
  struct Free {
    void operator()(void* memory) const;

    const Stream* user;
    Place place;
  };

  void grow(int64_t bytes);

  std::unique_ptr<void, Free> memory_;
  int64_t bytes_ = 0;
  MakeRoom make_room_;
};

int64_t free_device_bytes();

}  // namespace glmfeed::trainer::cuda
