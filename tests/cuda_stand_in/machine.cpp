#include "machine.hpp"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <fstream>

namespace stand_in {
namespace {

constexpr std::align_val_t alignment{256};
constexpr int64_t uploads_until_lost = 60;
constexpr int64_t uploads_until_crowded = 30;

void free_aligned(void* memory) { ::operator delete(memory, alignment); }

}  // namespace

Allocation::Allocation(size_t size, int owner)
    : memory(static_cast<std::byte*>(::operator new(size, alignment)), free_aligned),
      bytes(size),
      card(owner) {
  std::memset(memory.get(), 0xff, size);
}

void Queue::run_until(int64_t count) {
  while (done < count) {
    const std::function<void()> work = std::move(waiting.front());
    waiting.pop_front();
    ++done;
    work();
  }
}

Machine::Machine() {
  if (const char* bytes = ::secure_getenv("STAND_IN_MEMORY"))
    settings.memory_bytes = std::strtoll(bytes, nullptr, 10);
  if (const char* fault = ::secure_getenv("STAND_IN_FAULT")) settings.fault = fault;
}

std::shared_ptr<Allocation> Machine::find(const void* memory, size_t bytes) const {
  const auto after = allocations.upper_bound(memory);
  if (after == allocations.begin()) return nullptr;
  const std::shared_ptr<Allocation>& allocation = std::prev(after)->second;
  const size_t offset = static_cast<const std::byte*>(memory) - allocation->memory.get();
  return offset + bytes <= allocation->bytes ? allocation : nullptr;
}

bool Machine::is_registered(const void* memory, size_t bytes) const {
  const auto* first = static_cast<const std::byte*>(memory);
  const auto after = registered.upper_bound(first);
  return after != registered.begin() &&
         first + bytes <= std::prev(after)->first + std::prev(after)->second;
}

cudaError_t Machine::use(int card) {
  ++counts.uses.at(card);
  const bool is_lost = settings.fault == "lost" && counts.pinned_uploads >= uploads_until_lost;
  return is_lost ? cudaErrorLaunchFailure : sticky_errors.at(card);
}

int64_t Machine::free_bytes(int card) const {
  if (settings.fault == "crowded" && counts.pinned_uploads >= uploads_until_crowded) return 0;
  return std::max<int64_t>(0, settings.memory_bytes - counts.device_bytes.at(card));
}

cudaError_t Machine::allocate(void** memory, size_t bytes, int card) {
  if (const cudaError_t status = use(current_card())) return status;
  const auto size = static_cast<int64_t>(bytes);
  if (card != on_host && size > free_bytes(card)) return cudaErrorMemoryAllocation;
  card == on_host ? ++counts.pinned_buffers : counts.device_bytes.at(card) += size;
  auto allocation = std::make_shared<Allocation>(bytes, card);
  *memory = allocation->memory.get();
  allocations.emplace(*memory, std::move(allocation));
  return cudaSuccess;
}

cudaError_t Machine::release(void* memory, bool is_pinned) {
  ++counts.device_wide_waits;
  const auto node = allocations.extract(memory);
  if (node.empty() || (node.mapped()->card == on_host) != is_pinned) std::abort();
  Allocation& allocation = *node.mapped();
  allocation.is_freed = true;
  is_pinned ? --counts.pinned_buffers
            : counts.device_bytes.at(allocation.card) -= static_cast<int64_t>(allocation.bytes);
  return use(current_card());
}

cudaError_t Machine::enqueue(Queue& queue, const std::vector<const void*>& addresses,
                             std::function<cudaError_t()> work) {
  std::vector<std::shared_ptr<Allocation>> used;
  for (const void* address : addresses) {
    if (auto allocation = find(address, 1)) used.push_back(std::move(allocation));
  }
  queue.waiting.emplace_back(
      [this, card = queue.card, used = std::move(used), work = std::move(work)] {
        const auto is_illegal = [&](const std::shared_ptr<Allocation>& allocation) {
          return allocation->is_freed || (allocation->card != on_host && allocation->card != card);
        };
        cudaError_t& error = sticky_errors.at(card);
        if (error != cudaSuccess) return;
        error = std::ranges::any_of(used, is_illegal) ? cudaErrorIllegalAddress : work();
      });
  return use(queue.card);
}

// Reports the counts to tests that run the program as a process.
Machine::~Machine() {
  const char* path = ::secure_getenv("STAND_IN_COUNTS");
  if (path == nullptr || counts.launches == 0) return;
  std::ofstream(path, std::ios::app)
      << counts.launches << ' ' << counts.waits << ' ' << counts.uploaded_bytes << ' '
      << counts.registered_bytes << ' ' << counts.uses[0] << ' ' << counts.uses[1] << '\n';
}

Machine& Locked::machine() {
  static Machine only;
  return only;
}

void configure(const Settings& settings) {
  const Locked machine;
  machine->settings = settings;
  machine->sticky_errors = {};
}

Settings settings() { return Locked()->settings; }
Counts counts() { return Locked()->counts; }

bool is_on_device(const void* memory, int64_t bytes) {
  const Locked machine;
  const auto allocation = machine->find(memory, bytes);
  return allocation != nullptr && allocation->card != on_host;
}

void use_card(int card) { Locked()->use(card); }

cudaError_t synchronize(int card) {
  const Locked machine;
  ++machine->counts.device_wide_waits;
  ++machine->counts.waits;
  for (const auto& weak : machine->queues) {
    const auto queue = weak.lock();
    if (queue && queue->card == card) queue->run_until(queue->queued());
  }
  return machine->use(card);
}

}  // namespace stand_in
