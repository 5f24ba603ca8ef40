#include "producer/workers.hpp"

#include <algorithm>
#include <utility>

#include "producer/reader.hpp"
#include "wire/checksum.hpp"
#include "wire/codec.hpp"

namespace glmfeed {
namespace {

void sleep_unless_stopped(Seconds time, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, std::chrono::duration<Seconds>(time),
                                         [] { return false; });
}

}  // namespace

// A job with its reader, which the first worker to need it opens.
class Workers::OpenJob {
 public:
  explicit OpenJob(Job job) : job_(std::move(job)) {}

  [[nodiscard]] const Job& job() const { return job_; }
  [[nodiscard]] const Dataset& dataset() const { return job_.dataset; }

  const Reader& reader(const Root& root) {
    const std::scoped_lock lock(mutex_);
    if (!job_.manifest) throw run_error("a lease came before the manifest");
    if (!reader_) reader_.emplace(job_.dataset, *job_.manifest, root);
    return *reader_;
  }

 private:
  Job job_;
  std::mutex mutex_;
  std::optional<Reader> reader_;
};

Workers::Workers(const Context& context, Settings settings, Job job)
    : settings_(std::move(settings)), run_(job.run) {
  const int64_t high_water_mark = std::clamp<int64_t>(job.prefetch, 1, max_prefetch);
  if (job.memory) attachment_ = Attachment::try_make(*job.memory);
  if (job.memory && job.memory->required && !attachment_) {
    throw run_error("the trainer has --transport shm, which needs producers on its own host");
  }
  update(std::move(job));
  for (int64_t i = 0; i < settings_.threads; ++i) {
    Socket socket(context, Socket::Kind::push, high_water_mark);
    socket.connect(settings_.trainer.data_endpoint());
    threads_.emplace_back([this, socket = std::move(socket)](const std::stop_token& stop) mutable {
      try {
        serve(stop, socket);
      } catch (...) {
        const std::scoped_lock lock(mutex_);
        failure_ = std::current_exception();
      }
    });
  }
}

Workers::~Workers() {
  for (std::jthread& thread : threads_) thread.request_stop();
}

void Workers::update(Job job) { job_ = std::make_shared<OpenJob>(std::move(job)); }

void Workers::add(const std::vector<Lease>& leases) {
  for (const Lease& lease : leases) {
    {
      const std::scoped_lock lock(mutex_);
      queue_.push_back({job_, lease, now()});
      ++held_;
    }
    work_added_.notify_one();
  }
}

int64_t Workers::held() const {
  const std::scoped_lock lock(mutex_);
  if (failure_) std::rethrow_exception(failure_);
  return held_;
}

void Workers::serve(const std::stop_token& stop, Socket& socket) {
  std::unique_lock lock(mutex_);
  while (work_added_.wait(lock, stop, [&] { return !queue_.empty(); }) && !stop.stop_requested()) {
    const Work work = std::move(queue_.front());
    queue_.pop_front();
    lock.unlock();
    {
      const Frames frames = pack(work, carry_out(work, stop));
      while (!stop.stop_requested() && socket.send(frames) != Socket::Sent::yes) {
      }
    }
    lock.lock();
    --held_;
  }
}

Frames Workers::pack(const Work& work, const Answer& answer) const {
  const Job& job = work.job->job();
  const std::optional<SlotPlace>& slot = work.lease.slot;
  Frames frames = encode(answer, job.compression,
                         slot && attachment_ ? attachment_->open(*slot) : std::span<std::byte>());
  if (job.checksum) seal(frames);
  return frames;
}

Answer Workers::carry_out(const Work& work, const std::stop_token& stop) const {
  Answer answer{run_, work.lease.id, 0, {}};
  const Root& root = settings_.root;
  OpenJob& job = *work.job;
  try {
    std::visit(Overloaded{[&](const Describe&) { answer.result = describe(job.dataset(), root); },
                          [&](const TextChunk& chunk) {
                            answer.result = job.reader(root).index(chunk, stop);
                          },
                          [&](const Slice& slice) {
                            answer.result = job.reader(root).read(slice);
                            if (settings_.delay > 0) sleep_unless_stopped(settings_.delay, stop);
                          }},
               work.lease.task);
  } catch (const Error& error) {
    answer.result = Failure{error.fault(), error.what()};
  } catch (const std::bad_alloc&) {
    answer.result = Failure{Fault::run, "a producer ran out of memory; try smaller batches"};
  } catch (const std::exception& error) {
    answer.result = Failure{Fault::run, error.what()};
  }
  answer.seconds = now() - work.received;
  return answer;
}

}  // namespace glmfeed
