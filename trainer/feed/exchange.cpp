#include "trainer/feed/exchange.hpp"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <exception>
#include <map>
#include <mutex>
#include <utility>

#include "base/checksum.hpp"
#include "base/random_bits.hpp"
#include "trainer/feed/answer_check.hpp"
#include "trainer/feed/faults.hpp"
#include "trainer/feed/producer_registry.hpp"
#include "trainer/feed/slot_pool.hpp"
#include "trainer/feed/stage_clock.hpp"
#include "wire/codec.hpp"
#include "wire/vector_frames.hpp"

namespace glmfeed::trainer {
namespace {

// The time between checks for overdue leases when nothing else happens.
constexpr Seconds tick = 0.02;
constexpr int64_t max_hello_bytes = 64 * kibibyte;

}  // namespace

// The state that the exchange's thread and its caller share. Only that thread uses the sockets.
class Exchange::Core {
 public:
  Core(const Settings& settings, const std::shared_ptr<wire::Strangers>& strangers)
      : remote_(settings.remote),
        needs_sums_(settings.needs_sums),
        pool_(settings.sharing == Sharing::off ? nullptr : SlotPool::try_make(strangers)),
        job_{unique_name(),
             {},
             {},
             settings.high_water_mark,
             settings.compression,
             settings.checksum,
             {},
             settings.cache_bytes,
             settings.patience} {
    const bool is_required = settings.sharing == Sharing::required;
    if (is_required && !pool_)
      throw run_error("[[transport=shm]]: this system has no shared memory");
    if (pool_) job_.memory.emplace(pool_->offer()).required = is_required;
  }

  void run(Listener& listener, const std::stop_token& stop) {
    const std::stop_callback on_stop(stop, [&] { wakeup_.notify(); });
    // However short the run, producers that were already waiting get to hear of its end.
    const Seconds earliest_end = now() + (remote_ ? 3 * wire::heartbeat_interval : 0);
    ProducerRegistry registry(listener.control);
    try {
      while (!stop.stop_requested()) {
        wire::Socket::wait({&listener.control, &listener.data}, wakeup_, tick);
        serve(listener, registry);
        changed_.notify_all();
      }
    } catch (...) {
      const std::scoped_lock lock(mutex_);
      failure_ = std::current_exception();
    }
    if (keeps_producers_) return;
    const Bytes end = wire::encode(wire::End{});
    registry.send_to_all(end);
    do {
      while (const auto frames = listener.control.try_receive()) {
        if (!registry.find(frames->front())) registry.send(registry.add(frames->front()), end);
      }
      wire::Socket::wait({&listener.control}, wakeup_, earliest_end - now());
    } while (now() < earliest_end);
  }

  void keep_producers() { keeps_producers_ = true; }

  void publish(const JobUpdate& update) {
    const std::scoped_lock lock(mutex_);
    job_.dataset = update.dataset;
    job_.manifest = update.manifest;
    job_message_ = {};
    ledger_.reconfigure(update.prefetch);
    most_batch_bytes_ = update.most_batch_bytes;
    if (pool_) pool_->set_slot_bytes(update.most_batch_bytes);
    wakeup_.notify();
  }

  void limit(Prefetch prefetch, int64_t most_producers) {
    const std::scoped_lock lock(mutex_);
    ledger_.reconfigure(prefetch, most_producers);
  }

  void start(const AffinityOf& affinity_of) {
    const std::scoped_lock lock(mutex_);
    task_queue_ = {};
    const auto of_task = [this, affinity_of](int64_t task) {
      return affinity_of(task_queue_.task(task));
    };
    ledger_.start_round(0, affinity_of ? of_task : Ledger::AffinityOf());
    arrived_.clear();
    clock_.start_round(now());
  }

  void extend(Series series) {
    const std::scoped_lock lock(mutex_);
    ledger_.extend_round(series.tasks);
    task_queue_.add(std::move(series));
    wakeup_.notify();
  }

  std::optional<Delivery> next(const std::shared_ptr<Core>& self, Seconds timeout) {
    std::unique_lock lock(mutex_);
    if (!wait(lock, timeout, [&] { return ledger_.can_deliver(); })) return std::nullopt;
    const auto node = arrived_.extract(ledger_.deliver());
    task_queue_.finish(node.key());
    Arrival& arrival = node.mapped();
    // Time spent waiting for an earlier batch is not charged to the solver.
    ready_ = std::max(ready_, arrival.time);
    const auto release = [self, ready = ready_](const void* /*none*/) { self->release(ready); };
    return Delivery{std::move(arrival.answer), stats_.producers[arrival.producer].name,
                    std::shared_ptr<const void>(nullptr, release)};
  }

  int64_t await_producers(int64_t count, Seconds timeout) {
    std::unique_lock lock(mutex_);
    wait(lock, timeout, [&] { return ledger_.live_producers() >= count; });
    return ledger_.live_producers();
  }

  bool await_idle(Seconds timeout) {
    std::unique_lock lock(mutex_);
    return wait(lock, timeout, [&] { return ledger_.is_idle(); });
  }

  void reset_stats() {
    const std::scoped_lock lock(mutex_);
    stats_ = {.refused = stats_.refused, .producers = std::move(stats_.producers)};
    for (ProducerStats& producer : stats_.producers) producer = {producer.name};
    earlier_retries_ = ledger_.retries();
    clock_ = {};
    clock_.start_round(now());
  }

  std::vector<Event> take_events() {
    const std::scoped_lock lock(mutex_);
    return std::exchange(events_, {});
  }

  FeedStats stats() const {
    const std::scoped_lock lock(mutex_);
    FeedStats stats = stats_;
    stats.retries = ledger_.retries() - earlier_retries_;
    stats.prefetch = std::max(stats.prefetch, ledger_.slots());
    stats.workers = std::max(stats.workers, ledger_.live_workers());
    stats.held_by = clock_.shares(now());
    return stats;
  }

 private:
  struct Arrival {
    wire::Answer answer;
    ProducerId producer = 0;
    Seconds time = 0;
  };

  bool wait(std::unique_lock<std::mutex>& lock, Seconds timeout, const auto& done) {
    const bool is_done = changed_.wait_for(lock, std::chrono::duration<Seconds>(timeout), done);
    if (failure_) std::rethrow_exception(failure_);
    return is_done;
  }

  void release(Seconds ready) {
    {
      const std::scoped_lock lock(mutex_);
      ledger_.release();
      clock_.add(Stage::solver, now() - ready, now());
    }
    wakeup_.notify();
  }

  void serve(Listener& listener, ProducerRegistry& registry) {
    // Bounded, so that no peer can keep this thread from leasing.
    constexpr int max_messages = 256;
    for (int i = 0; i < max_messages; ++i) {
      auto frames = listener.data.try_receive();
      if (!frames) break;
      on_answer(*frames, registry);
    }
    const std::scoped_lock lock(mutex_);
    if (job_message_.size() == 0) registry.send_to_all(job_message_ = wire::encode(job_));
    for (int i = 0; i < max_messages; ++i) {
      const auto frames = listener.control.try_receive();
      if (!frames) break;
      on_hello(*frames, registry);
    }
    note_refusals(listener);
    send_leases(registry);
  }

  void note_refusals(Listener& listener) {
    const std::shared_ptr<wire::Strangers> strangers = listener.strangers();
    faults_.note_strangers(listener.refused_for_keys(), strangers ? strangers->refusals() : 0);
    if (!strangers) return;
    for (std::string& line : strangers->take_messages()) events_.push_back({std::move(line), true});
  }

  void remove_producer(ProducerId producer, bool has_died) {
    const std::optional<int64_t> fatal_task = ledger_.lost(producer, has_died);
    attachments_.erase(producer);
    faults_.reset_corrupted(producer);
    note_presence(producer, has_died ? "is gone" : "left");
    if (!fatal_task) return;
    throw run_error(
        "{} producers died while making {}; if they ran out of memory, try smaller batches",
        Ledger::max_deaths, task_name(task_queue_.task(*fatal_task)));
  }

  void on_hello(const wire::Frames& frames, ProducerRegistry& registry) {
    const Bytes& route = frames.front();
    std::optional<ProducerId> producer = registry.find(route);
    try {
      if (frames.back().size() > max_hello_bytes)
        throw run_error("it has over {} bytes", max_hello_bytes);
      const wire::Hello hello = wire::decode_hello(frames.back());
      if (hello.leaves) {
        if (!producer) return;
        registry.remove(*producer);
        return remove_producer(*producer, false);
      }
      if (needs_sums_ && !hello.computes) {
        throw run_error("[[compute=producer]] needs producers that compute sums, and {} does not",
                        printable(hello.name, 80));
      }
      if (!producer) {
        producer = registry.add(route);
        stats_.producers.push_back({printable(hello.name, 80), 0, 0});
        note_presence(*producer, "joined");
        registry.send(*producer, job_message_);
        if (pool_) return;  // Its next Hello says whether it has attached to the shared memory.
      }
      if (pool_ && std::exchange(attachments_[*producer], hello.attachment) != hello.attachment) {
        pool_->update();
      }
      if (!faults_.is_refused(*producer)) ledger_.heard(*producer, hello, now());
    } catch (const Error& error) {
      faults_.on_bad_hello(route, error, registry);
    }
  }

  void on_answer(wire::Frames& frames, ProducerRegistry& registry) {
    const int64_t socket_bytes = wire::size_of(frames);
    std::unique_lock lock(mutex_, std::defer_lock);
    if (job_.checksum && !unseal(frames)) {
      lock.lock();
      return faults_.on_corrupted_answer(frames, registry);
    }
    const auto slot_of = [&](const std::string& run, wire::LeaseId lease) {
      const std::scoped_lock briefly(mutex_);
      return pool_ && run == job_.run ? pool_->take_back(lease) : Bytes();
    };
    try {
      wire::Answer answer =
          wire::decode_answer(frames, {std::max(gibibyte, 4 * most_batch_bytes_), slot_of});
      lock.lock();
      settle(std::move(answer), socket_bytes);
    } catch (const Error& error) {
      if (!lock) lock.lock();
      faults_.on_bad_answer(frames, error, registry);
    }
  }

  // Throws if the answer does not fit its task.
  void settle(wire::Answer answer, int64_t socket_bytes) {
    const auto claim = answer.run == job_.run ? ledger_.find(answer.lease) : std::nullopt;
    if (!claim) {
      ++stats_.duplicates;
      return;
    }
    if (claim->task) {
      check_answer(answer, task_queue_.task(*claim->task), job_);
      if (faults_.tries_again(answer, claim->producer)) return;
    }
    faults_.reset_corrupted(claim->producer);
    if (const std::optional<int64_t> task = ledger_.answered(answer.lease, now())) {
      accept(*task, *claim, std::move(answer), socket_bytes);
    } else {
      ++stats_.duplicates;
    }
  }

  void accept(int64_t task, const Ledger::Claim& claim, wire::Answer answer, int64_t socket_bytes) {
    const Seconds time = now();
    const Seconds making = std::min(answer.seconds, time - claim.granted);
    clock_.add(Stage::producers, making, time);
    clock_.add(Stage::link, time - claim.granted - making, time);
    stats_.add(answer, stats_.producers[claim.producer], socket_bytes);
    if (const auto* totals = std::get_if<wire::Totals>(&answer.result);
        totals && !totals->is_cached) {
      ledger_.not_kept(std::get<wire::SumTask>(task_queue_.task(task)).slice.batch, claim.producer);
    }
    arrived_.emplace(task, Arrival{std::move(answer), claim.producer, time});
  }

  void note_presence(ProducerId producer, std::string_view change) {
    if (!remote_) return;
    events_.push_back({fmt::format("producer {} {}", stats_.producers[producer].name, change)});
  }

  void send_leases(ProducerRegistry& registry) {
    if (now() >= next_heartbeat_) {  // Only a send detects a closed connection.
      registry.send_to_all(wire::encode(wire::Leases{}));
      if (pool_) pool_->update();
      next_heartbeat_ = now() + wire::heartbeat_interval;
    }
    for (const ProducerId producer : registry.take_departed()) remove_producer(producer, true);
    std::map<ProducerId, wire::Leases> orders;
    for (const Ledger::Grant& grant : ledger_.grant(now())) {
      for (const auto& broadcast : task_queue_.broadcasts_of(grant.task)) {
        stats_.sums.weight_bytes += registry.send_once(grant.producer, *broadcast,
                                                       [&] { return task_queue_.broadcast_ids(); });
      }
      wire::Lease& lease = orders[grant.producer].leases.emplace_back(
          wire::Lease{grant.lease, task_queue_.task(grant.task)});
      if (!pool_ || !std::holds_alternative<data::Slice>(lease.task)) continue;
      lease.slot = pool_->lend(lease.id, attachments_[grant.producer], 2 * ledger_.slots() + 2);
    }
    for (auto& [producer, leases] : orders)
      registry.send(producer, wire::encode(std::move(leases)));
    stats_.prefetch = std::max(stats_.prefetch, ledger_.slots());
    stats_.workers = std::max(stats_.workers, ledger_.live_workers());
  }

  bool remote_;
  bool needs_sums_;
  std::atomic<bool> keeps_producers_ = false;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  wire::Wakeup wakeup_;
  std::unique_ptr<SlotPool> pool_;
  std::map<ProducerId, std::string> attachments_;
  std::atomic<int64_t> most_batch_bytes_ = 0;
  Ledger ledger_{{}};
  int64_t earlier_retries_ = 0;
  wire::Job job_;
  Bytes job_message_;  // Empty while the job has unsent changes.
  TaskQueue task_queue_;
  std::map<int64_t, Arrival> arrived_;  // By task. Bounded by the slots.
  Seconds ready_ = 0;
  Seconds next_heartbeat_ = 0;
  StageClock clock_;
  FeedStats stats_;
  std::vector<Event> events_;
  Faults faults_{job_.run, ledger_, stats_, [this](std::string line) {
                   events_.push_back({std::move(line), true});
                 }};
  std::exception_ptr failure_;
};

Exchange::Exchange(Listener listener, const Settings& settings, const JobUpdate& update)
    : core_(std::make_shared<Core>(settings, listener.strangers())) {
  core_->publish(update);
  thread_ = std::jthread([core = core_, listener = std::move(listener)](
                             const std::stop_token& stop) mutable { core->run(listener, stop); });
}

Exchange::~Exchange() = default;

void Exchange::keep_producers() { core_->keep_producers(); }

void Exchange::publish(const JobUpdate& update) { core_->publish(update); }

void Exchange::limit(Prefetch prefetch, int64_t most_producers) {
  core_->limit(prefetch, most_producers);
}

bool Exchange::await_idle(Seconds timeout) { return core_->await_idle(timeout); }

void Exchange::reset_stats() { core_->reset_stats(); }

void Exchange::start(Series series, const AffinityOf& affinity_of) {
  core_->start(affinity_of);
  core_->extend(std::move(series));
}

void Exchange::extend(Series series) { core_->extend(std::move(series)); }

std::optional<Exchange::Delivery> Exchange::next(Seconds timeout) {
  return core_->next(core_, timeout);
}

int64_t Exchange::await_producers(int64_t count, Seconds timeout) {
  return core_->await_producers(count, timeout);
}

std::vector<Exchange::Event> Exchange::take_events() { return core_->take_events(); }

FeedStats Exchange::stats() const { return core_->stats(); }

}  // namespace glmfeed::trainer
