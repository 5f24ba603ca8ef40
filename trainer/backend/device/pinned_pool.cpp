#include "trainer/backend/device/pinned_pool.hpp"

#include <unistd.h>

#include <algorithm>
#include <bit>
#include <map>
#include <mutex>
#include <utility>

#include "trainer/backend/device/driver.hpp"

namespace glmfeed::trainer {
namespace {

// A wait empties the caller's queue on the card, so one wait serves this many dropped buffers.
constexpr size_t buffers_per_wait = 64;
constexpr int64_t bytes_per_wait = 256 * mebibyte;

}  // namespace

class PinnedPool::Buffers {
 public:
  Buffers() { driver_.start(); }
  Buffers(const Buffers&) = delete;
  Buffers& operator=(const Buffers&) = delete;

  ~Buffers() {
    if (::getpid() != process_ || context_ == nullptr) return;  // CUDA does not survive a fork.
    try {
      wait_for_cards();
      idle_.merge(dropped_);
      for (const auto& [size, memory] : idle_) call_in(context_, "cuMemFreeHost", memory);
      release(device_);
    } catch (const Error&) {  // The driver has shut down or failed, and takes the memory with it.
    }
  }

  void* take(int64_t size) {
    if (void* memory = take_idle(size)) return memory;
    if (Spares dropped = take_dropped_if_due(); !dropped.empty()) {
      wait_for_cards();
      const std::scoped_lock lock(mutex_);
      idle_.merge(dropped);
    }
    void* memory = take_idle(size);
    return memory != nullptr ? memory : allocate(size);
  }

  void drop(int64_t size, void* memory) {
    const std::scoped_lock lock(mutex_);
    dropped_.emplace(size, memory);
    dropped_bytes_ += size;
  }

 private:
  using Spares = std::multimap<int64_t, void*>;  // By size.

  void* take_idle(int64_t size) {
    const std::scoped_lock lock(mutex_);
    const auto found = idle_.find(size);
    return found == idle_.end() ? nullptr : idle_.extract(found).mapped();
  }

  Spares take_dropped_if_due() {
    const std::scoped_lock lock(mutex_);
    if (dropped_.size() < buffers_per_wait && dropped_bytes_ < bytes_per_wait) return {};
    dropped_bytes_ = 0;
    return std::exchange(dropped_, {});
  }

  void* allocate(size_t size) {
    if (context_ == nullptr) {
      // A context takes hundreds of megabytes of a card, so one that exists is preferred.
      const std::vector<int> active = active_devices();
      device_ = active.empty() ? device_of(0) : active[0];
      context_ = retain(device_);
    }
    void* memory = nullptr;
    constexpr unsigned for_all_cards = 1;  // CU_MEMHOSTALLOC_PORTABLE
    driver_.check(call_in(context_, "cuMemHostAlloc", &memory, size, for_all_cards), "pin memory");
    return memory;
  }

  // PyTorch, JAX, TensorFlow and CuPy all work in the cards' primary contexts. A context that the
  // caller has made itself is known only while it is current.
  void wait_for_cards() const {
    constexpr std::string_view action = "finish the uploads of pinned batches";
    Driver::Context own = nullptr;
    driver_.check(driver_.call("cuCtxGetCurrent", &own), action);
    if (own != nullptr) driver_.check(driver_.call("cuCtxSynchronize"), action);
    for (const int device : active_devices()) {
      const int status = call_in(retain(device), "cuCtxSynchronize");
      release(device);
      driver_.check(status, action);
    }
  }

  [[nodiscard]] std::vector<int> active_devices() const {
    int count = 0;
    driver_.check(driver_.call("cuDeviceGetCount", &count), "count its cards");
    std::vector<int> devices;
    for (int number = 0; number < count; ++number) {
      const int device = device_of(number);
      unsigned flags = 0;
      int is_active = 0;
      driver_.check(driver_.call("cuDevicePrimaryCtxGetState", device, &flags, &is_active),
                    "describe a card");
      if (is_active != 0) devices.push_back(device);
    }
    return devices;
  }

  [[nodiscard]] int device_of(int number) const {
    int device = 0;
    driver_.check(driver_.call("cuDeviceGet", &device, number), "find a card");
    return device;
  }

  [[nodiscard]] Driver::Context retain(int device) const {
    Driver::Context context = nullptr;
    driver_.check(driver_.call("cuDevicePrimaryCtxRetain", &context, device), "open a card");
    return context;
  }

  void release(int device) const { driver_.call("cuDevicePrimaryCtxRelease_v2", device); }

  // As Driver::call, in that context. It leaves the thread's own context as it was.
  int call_in(Driver::Context context, const char* name, auto... arguments) const {
    if (const int status = driver_.call("cuCtxPushCurrent_v2", context)) return status;
    const int status = driver_.call(name, arguments...);
    driver_.call("cuCtxPopCurrent_v2", &context);
    return status;
  }

  Driver driver_;
  pid_t process_ = ::getpid();
  int device_ = 0;
  Driver::Context context_ = nullptr;  // Which owns the memory.
  std::mutex mutex_;
  Spares idle_;
  Spares dropped_;  // A card may still be reading these.
  int64_t dropped_bytes_ = 0;
};

PinnedPool::PinnedPool() : buffers_(std::make_shared<Buffers>()) {}

Bytes PinnedPool::copy_of(const Bytes& bytes) const {
  const auto size = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(bytes.size())));
  auto* memory = static_cast<std::byte*>(buffers_->take(size));
  std::copy_n(bytes.data(), bytes.size(), memory);
  const auto drop = [buffers = buffers_, size](std::byte* own) { buffers->drop(size, own); };
  return {std::shared_ptr<const void>(memory, drop), memory, bytes.size()};
}

}  // namespace glmfeed::trainer
