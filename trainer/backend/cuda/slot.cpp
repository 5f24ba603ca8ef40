#include "trainer/backend/cuda/slot.hpp"

namespace glmfeed::trainer::cuda {

Slot::Slot(int card, const Stream& compute)
    : card_(card), compute_(compute), thread_([this](const std::stop_token& stop) { run(stop); }) {}

std::shared_future<DeviceBatch> Slot::upload(std::shared_ptr<const data::Batch> batch,
                                             std::shared_ptr<const PackingRules> rules,
                                             int64_t bytes, std::byte* place) {
  const std::scoped_lock lock(mutex_);
  task_ = std::packaged_task<DeviceBatch()>(
      [this, batch = std::move(batch), rules = std::move(rules), bytes, place]() mutable {
        // The captures live as long as the result does, which may be cached.
        const std::shared_ptr<const data::Batch> held = std::move(batch);
        return transfer(*held, *rules, bytes, place);
      });
  task_added_.notify_one();
  return task_.get_future();
}

DeviceBatch Slot::transfer(const data::Batch& batch, const PackingRules& rules, int64_t bytes,
                           std::byte* place) {
  use_card(card_);
  if (place == nullptr) {
    place = device_.data<std::byte>();
    stream_.follow(used_);
  }
  auto* pinned = pinned_.reserve<std::byte>(bytes);
  DeviceBatch packed = pack(batch, rules, pinned, place, column_ends_);
  stream_.copy(place, pinned, packed.bytes, cudaMemcpyHostToDevice);
  stream_.record(arrived_);
  arrived_.wait();
  return packed;
}

void Slot::run(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (task_added_.wait(lock, stop, [&] { return task_.valid(); })) {
    auto task = std::move(task_);
    lock.unlock();
    task();
    lock.lock();
  }
}

}  // namespace glmfeed::trainer::cuda
