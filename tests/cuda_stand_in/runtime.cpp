#include <cstdlib>
#include <cstring>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "kernel_shim.hpp"
#include "stand_in.hpp"

namespace stand_in {

struct Queue {
  // Runs the work up to the `count`-th that was ever queued.
  void run_until(int64_t count) {
    while (done < count) {
      const std::function<void()> work = std::move(waiting.front());
      waiting.pop_front();
      ++done;
      work();
    }
  }
  [[nodiscard]] int64_t queued() const { return done + std::ssize(waiting); }

  std::deque<std::function<void()>> waiting;
  int64_t done = 0;
};

}  // namespace stand_in

// NOLINTBEGIN(readability-identifier-naming): the names are CUDA's.
struct CUstream_st {
  std::shared_ptr<stand_in::Queue> queue;
};

struct CUevent_st {
  std::shared_ptr<stand_in::Queue> queue;  // Null until it is recorded.
  int64_t position = 0;

  void reach() const {
    if (queue) queue->run_until(position);
  }
};
// NOLINTEND(readability-identifier-naming)

namespace stand_in {
namespace {

constexpr int64_t uploads_until_lost = 60;

struct Allocation {
  std::vector<std::byte> bytes;
  bool on_device = false;
};

struct Device {
  Device() {
    if (const char* fault = ::secure_getenv("STAND_IN_FAULT")) settings.fault = fault;
  }

  [[nodiscard]] const Allocation* find(const void* memory, size_t bytes) const {
    const auto after = allocations.upper_bound(memory);
    if (after == allocations.begin()) return nullptr;
    const Allocation& allocation = std::prev(after)->second;
    const size_t offset = static_cast<const std::byte*>(memory) - allocation.bytes.data();
    return offset + bytes <= allocation.bytes.size() ? &allocation : nullptr;
  }

  std::recursive_mutex mutex;
  Settings settings;
  Counts counts;
  int64_t launches_done = 0;
  std::map<const void*, Allocation> allocations;
  std::vector<std::weak_ptr<Queue>> queues;
};

// The device, locked for one statement or scope.
class Locked {
 public:
  Device* operator->() const { return &device(); }
  [[nodiscard]] cudaError_t status() const {
    const Device& state = *operator->();
    const bool is_lost =
        state.settings.fault == "lost" && state.counts.pinned_uploads >= uploads_until_lost;
    return is_lost ? cudaErrorLaunchFailure : cudaSuccess;
  }

 private:
  static Device& device() {
    static Device only;
    return only;
  }
  std::scoped_lock<std::recursive_mutex> lock_{device().mutex};
};

cudaError_t allocate(void** memory, size_t bytes, bool on_device) {
  const Locked device;
  const auto size = static_cast<int64_t>(bytes);
  if (on_device && device->counts.device_bytes + size > device->settings.memory_bytes) {
    return cudaErrorMemoryAllocation;
  }
  on_device ? device->counts.device_bytes += size : ++device->counts.pinned_buffers;
  Allocation allocation{std::vector(bytes, std::byte{0xff}), on_device};
  *memory = allocation.bytes.data();
  device->allocations.emplace(*memory, std::move(allocation));
  return cudaSuccess;
}

cudaError_t release(void* memory, bool on_device) {
  const Locked device;
  ++device->counts.device_wide_waits;
  for (const auto& weak : device->queues) {
    if (const auto queue = weak.lock()) queue->run_until(queue->queued());
  }
  const auto node = device->allocations.extract(memory);
  if (node.empty() || node.mapped().on_device != on_device) std::abort();
  on_device ? device->counts.device_bytes -= std::ssize(node.mapped().bytes)
            : --device->counts.pinned_buffers;
  return cudaSuccess;
}

cudaError_t upload(void* to, const void* from, size_t bytes, cudaStream_t stream) {
  const Locked device;
  if (device->find(from, bytes) == nullptr) {  // Pageable memory is staged before the call returns.
    const auto* first = static_cast<const std::byte*>(from);
    return enqueue(stream, [to, staged = std::vector(first, first + bytes)] {
      std::memcpy(to, staged.data(), staged.size());
    });
  }
  ++device->counts.pinned_uploads;
  return enqueue(stream, [=, launched = device->counts.launches] {
    const Locked then;
    if (then->launches_done < launched) ++then->counts.overtaken_launches;
    std::memcpy(to, from, bytes);
  });
}

}  // namespace

void configure(const Settings& settings) { Locked()->settings = settings; }
Settings settings() { return Locked()->settings; }
Counts counts() { return Locked()->counts; }

bool is_on_device(const void* memory, int64_t bytes) {
  const Locked device;
  const Allocation* allocation = device->find(memory, bytes);
  return allocation != nullptr && allocation->on_device;
}

cudaError_t enqueue(cudaStream_t stream, std::function<void()> work) {
  const Locked device;
  if (stream == nullptr) return cudaErrorInvalidValue;  // The default stream would stop overlap.
  stream->queue->waiting.push_back(std::move(work));
  return device.status();
}

cudaError_t launch(const cudaLaunchConfig_t& config, std::function<void()> thread) {
  const unsigned blocks = config.gridDim.x;
  const unsigned threads = config.blockDim.x;
  if (blocks == 0 || blocks >= 1U << 31U || threads == 0 || threads > 1024) {
    return cudaErrorInvalidValue;
  }
  ++Locked()->counts.launches;
  return enqueue(config.stream, [=, thread = std::move(thread)] {
    run_grid(blocks, threads, thread);
    ++Locked()->launches_done;
  });
}

}  // namespace stand_in

using stand_in::Locked;

// NOLINTBEGIN(readability-identifier-naming): the names are CUDA's.
const char* cudaGetErrorString(cudaError_t status) {
  constexpr std::array texts{"no error", "invalid argument", "out of memory", "no device",
                             "unspecified launch failure"};
  return texts.at(status);
}

cudaError_t cudaGetLastError() { return Locked().status(); }

cudaError_t cudaGetDeviceCount(int* count) {
  *count = Locked()->settings.fault == "absent" ? 0 : 1;
  return *count == 0 ? cudaErrorNoDevice : cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int /*device*/) {
  const stand_in::Settings settings = stand_in::settings();
  const bool is_old = settings.fault == "old";
  *properties = {"stand-in", is_old ? 7 : 8, is_old ? 5 : 0, 1,
                 static_cast<size_t>(settings.memory_bytes)};
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr name, int /*device*/) {
  *value = name == cudaDevAttrMemoryClockRate ? 1'000'000 : 128;
  return cudaSuccess;
}

cudaError_t cudaDriverGetVersion(int* version) {
  *version = 12000;
  return cudaSuccess;
}

cudaError_t cudaMalloc(void** memory, size_t bytes) {
  return stand_in::allocate(memory, bytes, true);
}
cudaError_t cudaMallocHost(void** memory, size_t bytes) {
  return stand_in::allocate(memory, bytes, false);
}
cudaError_t cudaFree(void* memory) { return stand_in::release(memory, true); }
cudaError_t cudaFreeHost(void* memory) { return stand_in::release(memory, false); }

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  const Locked device;
  *total = device->settings.memory_bytes;
  *free = device->settings.memory_bytes - device->counts.device_bytes;
  return device.status();
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  const auto size = static_cast<int64_t>(bytes);
  if (stand_in::is_on_device(to, size) != (kind != cudaMemcpyDeviceToHost) ||
      stand_in::is_on_device(from, size) != (kind != cudaMemcpyHostToDevice)) {
    return cudaErrorInvalidValue;
  }
  if (kind == cudaMemcpyHostToDevice) return stand_in::upload(to, from, bytes, stream);
  return stand_in::enqueue(stream, [=] { std::memcpy(to, from, bytes); });
}

cudaError_t cudaMemsetAsync(void* memory, int value, size_t bytes, cudaStream_t stream) {
  if (!stand_in::is_on_device(memory, static_cast<int64_t>(bytes))) return cudaErrorInvalidValue;
  return stand_in::enqueue(stream, [=] { std::memset(memory, value, bytes); });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  const Locked device;
  *stream = new CUstream_st{std::make_shared<stand_in::Queue>()};
  std::erase_if(device->queues, [](const auto& queue) { return queue.expired(); });
  device->queues.push_back((*stream)->queue);
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  const Locked device;
  cudaStreamSynchronize(stream);
  delete stream;
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  const Locked device;
  stream->queue->run_until(stream->queue->queued());
  return device.status();
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  const Locked device;
  return stand_in::enqueue(stream, [recorded = *event] { recorded.reach(); });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
  *event = new CUevent_st;
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  const Locked device;
  delete event;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  const Locked device;
  *event = {stream->queue, stream->queue->queued()};
  return device.status();
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  const Locked device;
  event->reach();
  return device.status();
}
// NOLINTEND(readability-identifier-naming)
