#include "producer/workers.hpp"

#include <algorithm>
#include <utility>

#include "producer/sum_desk.hpp"
#include "wire/checksum.hpp"
#include "wire/codec.hpp"
#include "wire/machine.hpp"
#include "wire/rows.hpp"
#include "wire/sleep.hpp"
#include "wire/vector_frames.hpp"

namespace glmfeed {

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

  SumDesk& desk(const Settings& settings) {
    const Reader& own = reader(settings.root);
    const std::scoped_lock lock(mutex_);
    if (desk_) return *desk_;
    if (!settings.make_summer) throw run_error("this producer cannot compute sums");
    // A quarter, since a host may run several producers.
    const int64_t bytes =
        settings.cache_bytes.value_or(job_.cache_bytes.value_or(usable_memory_bytes() / 4));
    return desk_.emplace(own, settings.make_summer,
                         std::min(bytes, job_.cache_bytes.value_or(bytes)));
  }

 private:
  Job job_;
  std::mutex mutex_;
  std::optional<Reader> reader_;
  std::optional<SumDesk> desk_;
};

Workers::Workers(const Context& context, Settings settings, Job job)
    : settings_(std::move(settings)), run_(job.run) {
  settings_.root = settings_.root.until(requests_.get_token());
  // The caller of a stream keeps batches for as long as it likes, and it is this very process.
  if (job.dataset.as_arrays && settings_.trainer.scheme == Scheme::inproc) {
    settings_.root = settings_.root.without_maps();
  }
  const int64_t high_water_mark = std::clamp<int64_t>(job.prefetch, 1, max_prefetch);
  // Keys do not cover the memory's socket, whose name anyone on this host could have taken. So
  // unless the trainer insists, batches for another user go over the encrypted one.
  Strangers unannounced;
  const bool is_wary = settings_.keys && job.memory && !job.memory->required;
  if (job.memory)
    attachment_ =
        Attachment::try_make(*job.memory, is_wary ? &unannounced : settings_.strangers.get());
  if (job.memory && job.memory->required && !attachment_) {
    throw run_error("the trainer has --transport shm, which needs producers on its own host");
  }
  update(std::move(job));
  for (int64_t i = 0; i < settings_.threads; ++i) {
    TrainerLink link(context,
                     {Socket::Kind::push, high_water_mark, settings_.trainer.data_endpoint(),
                      settings_.keys, settings_.strangers});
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

void Workers::update(Job job) { job_ = std::make_shared<OpenJob>(std::move(job)); }

void Workers::add(Parcel parcel) {
  std::erase_if(parcels_, [&](const auto& entry) {
    return std::ranges::count(parcel.keep, entry.first) == 0;
  });
  const int64_t id = parcel.id;
  parcels_[id] = std::make_shared<Parcel>(std::move(parcel));
}

void Workers::add(const std::vector<Lease>& leases) {
  for (const Lease& lease : leases) {
    Work work{job_, lease, now()};
    if (const auto* task = std::get_if<SumTask>(&lease.task)) {
      work.query = parcels_[task->query];
      work.weights = parcels_[task->weights];
    }
    {
      const std::scoped_lock lock(mutex_);
      queue_.push_back(std::move(work));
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

void Workers::serve(const std::stop_token& stop, TrainerLink& link) {
  std::unique_lock lock(mutex_);
  while (work_added_.wait(lock, stop, [&] { return !queue_.empty(); }) && !stop.stop_requested()) {
    const Work work = std::move(queue_.front());
    queue_.pop_front();
    lock.unlock();
    {
      const Answer answer = carry_out(work, stop);
      if (stop.stop_requested()) return;  // Its failure would be no fault of the batch.
      deliver(pack(work, answer), link, stop);
      if (std::holds_alternative<Failure>(answer.result)) ++settings_.tally->failures;
    }
    lock.lock();
    --held_;
  }
}

// A firewall may have opened only the first of the trainer's two ports.
void Workers::deliver(const Frames& frames, TrainerLink& link, const std::stop_token& stop) const {
  constexpr int most_attempts = 150;  // Each takes a heartbeat.
  for (int attempts = 0; link.send(frames) != Socket::Sent::yes;) {
    if (stop.stop_requested()) return;
    const bool is_barred = settings_.tally->is_connected && link.peer() != Socket::Peer::present;
    if ((attempts = is_barred ? attempts + 1 : 0) < most_attempts) continue;
    throw run_error("the trainer answers at {}, but not at {}, which takes the data",
                    settings_.trainer.control_endpoint(), settings_.trainer.data_endpoint());
  }
  ++settings_.tally->answers;
  settings_.tally->bytes += size_of(frames);
}

Frames Workers::pack(const Work& work, const Answer& answer) const {
  const Job& job = work.job->job();
  const std::optional<SlotPlace>& slot = work.lease.slot;
  Frames frames = encode(answer, job.compression,
                         slot && attachment_ ? attachment_->open(*slot) : std::span<std::byte>());
  if (job.checksum) seal(frames);
  return frames;
}

Batch Workers::make_batch(OpenJob& job, const Slice& slice) const {
  Batch batch = job.reader(settings_.root).read(slice);
  if (!job.dataset().as_arrays) return batch;
  // A trainer in this process gets this very memory, and its caller may write to it.
  const bool is_near = settings_.trainer.scheme == Scheme::inproc;
  if (is_near || batch.bytes() <= gibibyte) join_blocks(batch);
  return is_near && batch.is_lent ? batch.in_own_memory() : batch;
}

Answer Workers::carry_out(const Work& work, const std::stop_token& stop) const {
  Answer answer{run_, work.lease.id, 0, {}};
  const Root& root = settings_.root;
  OpenJob& job = *work.job;
  const Seconds start = now();
  try {
    std::visit(
        Overloaded{
            [&](const Describe&) { answer.result = describe(job.dataset(), root); },
            [&](const TextChunk& chunk) { answer.result = job.reader(root).index(chunk, stop); },
            [&](const Slice& slice) { answer.result = make_batch(job, slice); },
            [&](const FilePart& part) { answer.result = job.reader(root).hash(part); },
            [&](const SumTask& task) {
              answer.result = job.desk(settings_).sum(task, work.query, work.weights);
            }},
        work.lease.task);
    const bool is_about_rows = std::holds_alternative<Batch>(answer.result) || work.query;
    if (is_about_rows && settings_.delay > 0) sleep_unless_stopped(settings_.delay, stop);
  } catch (const Error& error) {
    answer.result = Failure{error.fault(), error.what()};
  } catch (const std::bad_alloc&) {
    answer.result = Failure{Fault::run, "a producer ran out of memory; try smaller batches"};
  } catch (const std::exception& error) {
    answer.result = Failure{Fault::run, error.what()};
  }
  const Seconds end = now();
  answer.seconds = end - work.received;
  answer.busy = end - start;
  return answer;
}

}  // namespace glmfeed
