// A thread that adds the blocks it is handed, in order, to sums of its own.
#pragma once

#include <condition_variable>
#include <deque>
#include <exception>
#include <memory>
#include <mutex>
#include <thread>

#include "trainer/backend/cpu/accumulator.hpp"

namespace glmfeed::trainer::cpu {

class Worker {
 public:
  struct Work {
    std::shared_ptr<const data::Batch> batch;
    const data::Block* block = nullptr;
    std::shared_ptr<const PreparedQuery> query;
  };

  Worker();

  // Waits while the queue is full.
  void push(Work work);
  // Waits until all work is done, then gives up the sums, if there was any work.
  std::unique_ptr<Accumulator> drain();
  // Waits likewise, but keeps the sums. The caller may change them until it pushes again.
  std::unique_ptr<Accumulator>& settle();

 private:
  void run(const std::stop_token& stop);

  std::mutex mutex_;
  std::condition_variable_any work_added_;
  std::condition_variable work_done_;
  std::deque<Work> queue_;
  size_t depth_ = 0;
  size_t pending_ = 0;  // Queued or being added.
  std::unique_ptr<Accumulator> accumulator_;
  std::exception_ptr failure_;
  std::jthread thread_;
};

}  // namespace glmfeed::trainer::cpu
