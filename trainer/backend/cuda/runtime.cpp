#include "trainer/backend/cuda/runtime.hpp"

#include "base/bytes.hpp"
#include "trainer/backend/cuda/out_of_memory.hpp"
#include "trainer/backend/device/driver.hpp"

namespace glmfeed::trainer::cuda {

void check(cudaError_t status, std::string_view action) {
  if (status == cudaSuccess) return;
  throw run_error("the GPU failed to {}: {}", action, cudaGetErrorString(status));
}

void use_card(int card) { check(cudaSetDevice(card), "start"); }

CardScope::CardScope(int card) noexcept : card_(card), callers_card_(card) {
  static_cast<void>(cudaGetDevice(&callers_card_));
  if (callers_card_ != card_) static_cast<void>(cudaSetDevice(card_));
}

CardScope::~CardScope() {
  if (callers_card_ != card_ && Driver::may_have_context(callers_card_))
    static_cast<void>(cudaSetDevice(callers_card_));
}

Owned<cudaEvent_t> make_event(Waiting waiting) {
  cudaEvent_t event = nullptr;
  const unsigned flags = waiting == Waiting::sleeps ? cudaEventBlockingSync : 0;
  check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming | flags), "make an event");
  return {event, cudaEventDestroy};
}

void wait_for_event(cudaEvent_t event) { check(cudaEventSynchronize(event), "finish its work"); }

Stream::Stream() {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "make a stream");
  stream_.reset(stream);
}

void Stream::copy(void* to, const void* from, int64_t bytes, cudaMemcpyKind kind) const {
  if (bytes > 0) check(cudaMemcpyAsync(to, from, bytes, kind, get()), "copy memory");
}

void Stream::download(double* to, const double* from, int64_t count) const {
  copy(to, from, count * int64_t{sizeof(double)}, cudaMemcpyDeviceToHost);
}

void Stream::zero(double* values, int64_t count) const {
  if (count > 0) check(cudaMemsetAsync(values, 0, count * sizeof(double), get()), "clear memory");
}

void Stream::record(cudaEvent_t event) const {
  check(cudaEventRecord(event, get()), "record an event");
}

void Stream::wait() const { check(cudaStreamSynchronize(get()), "finish its work"); }

void Stream::follow(cudaEvent_t event) const {
  check(cudaStreamWaitEvent(get(), event, 0), "order its streams");
}

// A failure of the device comes up again in the next call.
void Memory::Free::operator()(void* memory) const {
  static_cast<void>(cudaStreamSynchronize(user->get()));
  static_cast<void>(place == Place::device ? cudaFree(memory) : cudaFreeHost(memory));
}

void Memory::grow(int64_t bytes) {
  if (bytes <= bytes_) return;
  // Batches of nearly one size must not make it grow again and again.
  const int64_t size = aligned_size(bytes_ == 0 ? bytes : bytes + bytes / 8);
  memory_.reset();
  bytes_ = 0;
  void* memory = nullptr;
  const bool on_device = memory_.get_deleter().place == Place::device;
  cudaError_t status = cudaSuccess;
  do {
    status = on_device ? cudaMalloc(&memory, size) : cudaMallocHost(&memory, size);
    // Or the next launch would take the error for its own.
    if (status == cudaErrorMemoryAllocation) static_cast<void>(cudaGetLastError());
  } while (status == cudaErrorMemoryAllocation && make_room_ && make_room_());
  if (status == cudaErrorMemoryAllocation) {
    throw OutOfMemory(fmt::format(
        "{} has no room for {} MiB more; free some of it, or try a smaller [[batch_bytes]]",
        on_device ? "the GPU" : "pinned memory", (size + mebibyte - 1) / mebibyte));
  }
  check(status, "allocate memory");
  memory_.reset(memory);
  bytes_ = size;
}

int64_t free_device_bytes() {
  size_t free = 0;
  size_t total = 0;
  check(cudaMemGetInfo(&free, &total), "report its memory");
  return static_cast<int64_t>(free);
}

}  // namespace glmfeed::trainer::cuda
