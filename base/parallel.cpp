#include "base/parallel.hpp"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <thread>

namespace glmfeed {
namespace {

// Not oneTBB, whose pool does not survive fork() and is capped at the cores for the whole process.
class ThreadPool {
 public:
  // A pool is never destroyed, since its threads may outlive main(). A forked child has none of
  // those threads, and perhaps a locked mutex, so it makes a pool of its own.
  static ThreadPool& of_this_process() {
    static std::atomic<ThreadPool*> current = nullptr;
    ThreadPool* pool = current;
    if (pool != nullptr && pool->process_ == ::getpid()) return *pool;
    auto fresh = std::make_unique<ThreadPool>();
    return current.compare_exchange_strong(pool, fresh.get()) ? *fresh.release() : *pool;
  }

  void run(size_t count, size_t helpers, const std::function<void(size_t)>& call) {
    Loop loop{call, count, count};
    std::unique_lock lock(mutex_);
    for (; idle_ < openings_.size() + helpers; ++idle_) std::thread([this] { serve(); }).detach();
    openings_.insert(openings_.end(), helpers, &loop);
    lock.unlock();
    for (size_t i = 0; i < helpers; ++i) opened_.notify_one();
    work(loop);
    lock.lock();
    std::erase(openings_, &loop);
    loop.left.wait(lock, [&] { return loop.helpers == 0; });
    if (loop.error) std::rethrow_exception(loop.error);
  }

 private:
  struct Loop {
    const std::function<void(size_t)>& call;
    size_t count;
    size_t failed_index;
    std::exception_ptr error;
    std::atomic<size_t> next = 0;
    size_t helpers = 0;  // The pool's threads that are in the loop now.
    std::condition_variable left;
  };

  void work(Loop& loop) {
    for (size_t i = loop.next++; i < loop.count; i = loop.next++) {
      try {
        loop.call(i);
      } catch (...) {
        loop.next = loop.count;
        const std::lock_guard lock(mutex_);
        if (i > loop.failed_index) return;
        loop.failed_index = i;
        loop.error = std::current_exception();
      }
    }
  }

  // A thread ends after a second without work, so that a program that embeds us is left with none.
  void serve() {
    std::unique_lock lock(mutex_);
    while (opened_.wait_for(lock, std::chrono::seconds(1), [&] { return !openings_.empty(); })) {
      Loop& loop = *openings_.front();
      openings_.pop_front();
      --idle_;
      ++loop.helpers;
      lock.unlock();
      work(loop);
      lock.lock();
      ++idle_;
      if (--loop.helpers == 0) loop.left.notify_one();
    }
    --idle_;
  }

  const pid_t process_ = ::getpid();
  std::mutex mutex_;
  std::condition_variable opened_;
  std::deque<Loop*> openings_;  // A loop stands here once for each thread that it still wants.
  size_t idle_ = 0;             // Never fewer than the openings, so no loop waits for another.
};

}  // namespace

void for_each_index(size_t count, size_t threads, const std::function<void(size_t)>& call) {
  threads = std::min(count, threads);
  if (threads > 1) return ThreadPool::of_this_process().run(count, threads - 1, call);
  for (size_t i = 0; i < count; ++i) call(i);
}

}  // namespace glmfeed
