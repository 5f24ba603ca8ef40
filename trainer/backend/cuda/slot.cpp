#include "trainer/backend/cuda/slot.hpp"

#include <functional>
#include <utility>

namespace glmfeed::trainer::cuda {

std::shared_future<void> Slot::start(Upload upload) {
  wait();
  const std::scoped_lock lock(mutex_);
  // The captures live as long as the result does, which may be cached.
  task_ = std::packaged_task<void()>(
      [this, upload = std::move(upload)]() mutable { transfer(std::exchange(upload, {})); });
  task_added_.notify_one();
  return arrival_ = task_.get_future();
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
  ring_.flush();
  stream_.record(arrived_.get());
  wait_for_event(arrived_.get());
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
