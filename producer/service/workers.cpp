#include "producer/service/workers.hpp"

#include <pthread.h>

#include <algorithm>
#include <utility>

#include "base/checksum.hpp"
#include "base/machine.hpp"
#include "base/parallel.hpp"
#include "data/rows.hpp"
#include "producer/service/query_service.hpp"
#include "wire/bundle.hpp"
#include "wire/codec.hpp"
#include "wire/vector_frames.hpp"

namespace glmfeed::producer {
namespace {

// An answer waits for others in a bundle only if it is this small and was made this quickly.
// Otherwise a message of its own costs little beside it.
constexpr int64_t max_bundled_bytes = 160 * kibibyte;
constexpr Seconds max_bundled_making = 100e-6;

}  // namespace

// A job with its reader, which the first worker to need it opens.
class Workers::OpenJob {
 public:
  explicit OpenJob(wire::Job job) : job_(std::move(job)) {}

  [[nodiscard]] const wire::Job& job() const { return job_; }
  [[nodiscard]] const data::Dataset& dataset() const { return job_.dataset; }

  const Reader& reader(const Root& root) {
    const std::scoped_lock lock(mutex_);
    if (!job_.manifest) throw run_error("a lease came before the manifest");
    if (!reader_) reader_.emplace(job_.dataset, *job_.manifest, root);
    return *reader_;
  }

  QueryService& service(const Settings& settings) {
    const Reader& own = reader(settings.root);
    const std::scoped_lock lock(mutex_);
    if (service_) return *service_;
    if (!settings.make_handler) throw run_error("this producer cannot compute sums");
    // A quarter, since a host may run several producers.
    const int64_t bytes =
        settings.cache_bytes.value_or(job_.cache_bytes.value_or(usable_memory_bytes() / 4));
    return service_.emplace(own, settings.make_handler,
                            std::min(bytes, job_.cache_bytes.value_or(bytes)));
  }

 private:
  wire::Job job_;
  std::mutex mutex_;
  std::optional<Reader> reader_;
  std::optional<QueryService> service_;
};

Workers::Workers(const wire::Context& context, Settings settings, wire::Job job,
                 std::shared_ptr<const wire::Sealing> sealing)
    : settings_(std::move(settings)), run_(job.run) {
  settings_.root = settings_.root.until(requests_.get_token());
  // The caller of a stream runs in this process, and keeps batches for as long as it likes. So they
  // must not be views of files, which may change.
  if (job.dataset.as_arrays && settings_.trainer.scheme == wire::Scheme::inproc) {
    settings_.root = settings_.root.without_maps();
  }
  const int64_t high_water_mark = std::clamp<int64_t>(job.prefetch, 1, wire::max_prefetch);
  // Keys do not protect the shared memory's socket, whose name anyone on this host could have
  // taken. So if it is another user's, batches go over the encrypted socket, unless the trainer
  // requires shared memory.
  wire::Strangers unannounced;
  const bool checks_owner = settings_.keys && job.memory && !job.memory->required;
  if (job.memory)
    attachment_ =
        Attachment::try_make(*job.memory, checks_owner ? &unannounced : settings_.strangers.get());
  if (job.memory && job.memory->required && !attachment_) {
    throw run_error("the trainer has [[transport=shm]], which needs producers on its own host");
  }
  update(std::move(job), std::move(sealing));
  for (int64_t i = 0; i < settings_.threads; ++i) {
    DataLink link(context,
                  {wire::Socket::Kind::push, high_water_mark, settings_.trainer, settings_.keys,
                   settings_.strangers},
                  sealing_.get());
    threads_.emplace_back([this, link = std::move(link)](const std::stop_token& stop) mutable {
      try {
        serve(stop, link);
      } catch (...) {
        const std::scoped_lock lock(mutex_);
        failure_ = std::current_exception();
      }
    });
  }
}

Workers::~Workers() {
  for (std::jthread& thread : threads_) thread.request_stop();
  requests_.request_stop();
}

void Workers::update(wire::Job job, std::shared_ptr<const wire::Sealing> sealing) {
  job_ = std::make_shared<OpenJob>(std::move(job));
  if (sealing) sealing_ = std::move(sealing);
}

void Workers::add(wire::Broadcast broadcast) {
  std::erase_if(broadcasts_, [&](const auto& entry) {
    return std::ranges::count(broadcast.keep, entry.first) == 0;
  });
  const int64_t id = broadcast.id;
  broadcasts_[id] = std::make_shared<wire::Broadcast>(std::move(broadcast));
}

void Workers::add(const std::vector<wire::Lease>& leases) {
  std::unique_lock lock(mutex_);
  for (const wire::Lease& lease : leases) {
    Work& work = queue_.emplace_back(Work{job_, lease, now(), sealing_});
    if (const auto* task = std::get_if<wire::SumTask>(&lease.task)) {
      work.query = broadcasts_[task->query];
      work.coefficients = broadcasts_[task->coefficients];
    }
  }
  held_ += std::ssize(leases);
  // Only now, or a worker could displace this thread and serve each lease as it is added.
  lock.unlock();
  for (int64_t i = 0; i < std::min(std::ssize(leases), settings_.threads); ++i)
    work_added_.notify_one();
}

int64_t Workers::held() const {
  const std::scoped_lock lock(mutex_);
  if (failure_) std::rethrow_exception(failure_);
  return held_;
}

void Workers::serve(const std::stop_token& stop, DataLink& link) {
  ::pthread_setname_np(::pthread_self(), "worker");
  std::unique_lock lock(mutex_);
  while (work_added_.wait(lock, stop, [&] { return !queue_.empty(); }) && !stop.stop_requested()) {
    const Work first = pop_work();
    lock.unlock();
    const int64_t answered = answer_from(first, link, stop);
    lock.lock();
    held_ -= answered;
  }
}

// Answers this lease, and in the same message the next ones while they are quick. Returns how many.
int64_t Workers::answer_from(const Work& first, DataLink& link, const std::stop_token& stop) {
  // A batch function may block at any call, and would hold back the answers before it.
  const bool may_bundle = first.job->job().takes_bundles && settings_.root.function() == nullptr;
  std::vector<wire::Frames> answers;
  for (std::optional<Work> work = first; work;) {
    const wire::Answer answer = carry_out(*work, stop);
    if (stop.stop_requested()) return 0;  // A failure now comes from the stop, not the batch.
    if (std::holds_alternative<wire::Failure>(answer.result)) ++settings_.tally->failures;
    const int64_t bytes = wire::size_of(answers.emplace_back(pack(*work, answer)));
    const bool has_room = may_bundle && answers.size() < wire::max_bundled_answers &&
                          bytes <= max_bundled_bytes && answer.busy <= max_bundled_making;
    work = has_room ? take_work_like(first) : std::nullopt;
  }
  deliver(wire::bundle(answers), first.sealing.get(), link, stop);
  settings_.tally->answers += std::ssize(answers);
  return std::ssize(answers);
}

std::optional<Workers::Work> Workers::take_work_like(const Work& other) {
  const std::scoped_lock lock(mutex_);
  if (queue_.empty()) return std::nullopt;
  const Work& next = queue_.front();
  if (next.job != other.job || next.lease.task.index() != other.lease.task.index())
    return std::nullopt;
  return pop_work();
}

// The caller holds the mutex, and has seen that the queue is not empty.
Workers::Work Workers::pop_work() {
  Work work = std::move(queue_.front());
  queue_.pop_front();
  return work;
}

// A firewall may have opened only the first of the trainer's two ports.
void Workers::deliver(const wire::Frames& frames, const wire::Sealing* sealing, DataLink& link,
                      const std::stop_token& stop) const {
  constexpr int most_attempts = 150;  // Each takes a heartbeat interval.
  for (int attempts = 0; !link.send(frames, sealing);) {
    if (stop.stop_requested()) return;
    const bool is_blocked = settings_.tally->is_connected && !link.is_connected();
    if ((attempts = is_blocked ? attempts + 1 : 0) < most_attempts) continue;
    throw run_error("the trainer answers at {}, but not at {}, which takes the data",
                    settings_.trainer.control_endpoint(), settings_.trainer.data_endpoint());
  }
  settings_.tally->bytes += wire::size_of(frames);
}

wire::Frames Workers::pack(const Work& work, const wire::Answer& answer) const {
  const wire::Job& job = work.job->job();
  const std::optional<wire::SlotPlace>& slot = work.lease.slot;
  wire::Frames frames =
      wire::encode(answer, job.compression,
                   slot && attachment_ ? attachment_->open(*slot) : std::span<std::byte>());
  if (job.checksum) append_checksum(frames);
  return frames;
}

data::Batch Workers::make_batch(OpenJob& job, const data::Slice& slice) const {
  data::Batch batch = job.reader(settings_.root).read(slice);
  if (!job.dataset().as_arrays) return batch;
  // A trainer in this process gets this very memory, and its caller may write to it.
  const bool is_in_process = settings_.trainer.scheme == wire::Scheme::inproc;
  if (is_in_process || batch.bytes() <= gibibyte) data::join_blocks(batch);
  return is_in_process && batch.is_lent ? batch.in_own_memory() : batch;
}

wire::Answer Workers::carry_out(const Work& work, const std::stop_token& stop) const {
  wire::Answer answer{run_, work.lease.id, 0, {}};
  const Root& root = settings_.root;
  OpenJob& job = *work.job;
  const Seconds start = now();
  try {
    std::visit(wire::Overloaded{
                   [&](const wire::Describe&) { answer.result = describe(job.dataset(), root); },
                   [&](const wire::TextChunk& chunk) {
                     answer.result = job.reader(root).index(chunk, stop);
                   },
                   [&](const data::Slice& slice) { answer.result = make_batch(job, slice); },
                   [&](const wire::FilePart& part) { answer.result = job.reader(root).hash(part); },
                   [&](const wire::SumTask& task) {
                     answer.result =
                         job.service(settings_).sum(task, work.query, work.coefficients);
                   }},
               work.lease.task);
    const bool is_about_rows = std::holds_alternative<data::Batch>(answer.result) || work.query;
    if (is_about_rows && settings_.delay > 0) sleep_unless_stopped(settings_.delay, stop);
  } catch (const Error& error) {
    answer.result = wire::Failure{error.fault(), error.what()};
  } catch (const std::bad_alloc&) {
    answer.result = wire::Failure{Fault::run, "a producer ran out of memory; try smaller batches"};
  } catch (const std::exception& error) {
    answer.result = wire::Failure{Fault::run, error.what()};
  }
  const Seconds end = now();
  answer.seconds = end - work.received;
  answer.busy = end - start;
  return answer;
}

}  // namespace glmfeed::producer
