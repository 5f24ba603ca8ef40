#include "trainer/backend/cuda/slot.hpp"

namespace glmfeed::trainer::cuda {

std::shared_future<DeviceBatch> Slot::upload(std::shared_ptr<const data::Batch> batch,
                                             std::shared_ptr<const PackingRules> rules,
                                             int64_t bytes, std::byte* place) {
  auto transfer = [this, batch = std::move(batch), rules = std::move(rules), bytes,
                   place]() mutable {
    // The captures live as long as the result does, which may be cached.
    const std::shared_ptr<const data::Batch> held = std::move(batch);
    use_card(card_);
    if (place == nullptr) {
      place = device_.data<std::byte>();
      check(cudaStreamWaitEvent(stream_.get(), used_.get(), 0), "order its streams");
    }
    auto* pinned = pinned_.reserve<std::byte>(bytes);
    DeviceBatch packed = pack(*held, *rules, pinned, place, column_ends_);
    stream_.copy(place, pinned, packed.bytes, cudaMemcpyHostToDevice);
    stream_.record(arrived_.get());
    check(cudaEventSynchronize(arrived_.get()), "finish its work");
    return packed;
  };
  const std::scoped_lock lock(mutex_);
  task_ = std::packaged_task<DeviceBatch()>(std::move(transfer));
  task_added_.notify_one();
  return task_.get_future();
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
