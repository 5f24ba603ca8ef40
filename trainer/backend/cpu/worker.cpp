#include "trainer/backend/cpu/worker.hpp"

#include <utility>

namespace glmfeed::trainer::cpu {

Worker::Worker() : thread_([this](const std::stop_token& stop) { run(stop); }) {}

void Worker::push(Work work) {
  {
    std::unique_lock lock(mutex_);
    depth_ = work.query->queue_depth();
    if (pending_ >= depth_) work_done_.wait(lock, [&] { return pending_ <= depth_ / 2; });
    queue_.push_back(std::move(work));
    ++pending_;
  }
  work_added_.notify_one();
}

std::unique_ptr<Accumulator>& Worker::settle() {
  std::unique_lock lock(mutex_);
  work_done_.wait(lock, [&] { return pending_ == 0; });
  if (!failure_) return accumulator_;
  accumulator_.reset();
  std::rethrow_exception(std::exchange(failure_, nullptr));
}

std::unique_ptr<Accumulator> Worker::drain() { return std::move(settle()); }

void Worker::run(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (work_added_.wait(lock, stop, [&] { return !queue_.empty(); }) && !stop.stop_requested()) {
    Work work = std::move(queue_.front());
    queue_.pop_front();
    lock.unlock();
    try {
      if (!accumulator_) accumulator_ = work.query->make_accumulator();
      accumulator_->add(work.batch->schema, *work.block);
    } catch (...) {
      failure_ = std::current_exception();
    }
    work = {};
    lock.lock();
    if (--pending_ == 0 || pending_ == depth_ / 2) work_done_.notify_one();
  }
}

}  // namespace glmfeed::trainer::cpu
