#include "trainer/backend/cuda/slot.hpp"

#include <algorithm>
#include <functional>
#include <utility>

namespace glmfeed::trainer::cuda {

std::shared_future<void> Slot::start(Upload upload) {
  if (earlier_arrival_.valid()) earlier_arrival_.wait();
  const std::scoped_lock lock(mutex_);
  // The captures live as long as the result does, which may be cached.
  tasks_.emplace_back(
      [this, upload = std::move(upload)]() mutable { transfer(std::exchange(upload, {})); });
  task_added_.notify_one();
  earlier_arrival_ = std::exchange(arrival_, tasks_.back().get_future());
  return arrival_;
}

void Slot::transfer(const Upload& upload) {
  use_card(card_);
  const auto is_direct = [&, whole = upload.registered](const Copy& copy) {
    return std::greater_equal()(copy.from.data(), whole.data()) &&
           std::less_equal()(copy.from.data() + copy.from.size(), whole.data() + whole.size());
  };
  if (upload.after != nullptr) stream_.follow(upload.after);
  for (const Copy& copy : upload.copies) {
    if (is_direct(copy)) {
      ring_.flush();
      stream_.copy(copy.to, copy.from.data(), copy.from.size(), cudaMemcpyHostToDevice);
    } else {
      ring_.write(copy.to, copy.from.as<std::byte>());
    }
  }
  if (std::ranges::none_of(upload.copies, is_direct)) return ring_.drain();
  ring_.flush();
  stream_.record(arrived_.get());
  wait_for_event(arrived_.get());
}

void Slot::run(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (task_added_.wait(lock, stop, [&] { return !tasks_.empty(); })) {
    auto task = std::move(tasks_.front());
    tasks_.pop_front();
    lock.unlock();
    task();
    lock.lock();
  }
}

}  // namespace glmfeed::trainer::cuda
