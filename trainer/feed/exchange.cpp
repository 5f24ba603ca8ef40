#include "trainer/feed/exchange.hpp"

#include <pthread.h>

#include <algorithm>
#include <set>
#include <utility>

#include "base/machine.hpp"
#include "base/random_bits.hpp"
#include "wire/vector_frames.hpp"

namespace glmfeed::trainer {
namespace {

// The time between checks for overdue leases when nothing else happens.
constexpr Seconds tick = 0.02;
// The longest that a free slot waits for others, so that their leases go out together.
constexpr Seconds gathering_time = 0.001;
constexpr int64_t max_hello_bytes = 64 * kibibyte;

// Leases bound the memory, so the high-water mark only needs to stay out of their way.
int64_t high_water_mark(const FeedOptions& options) {
  return options.prefetch > 0 ? options.prefetch : 1024;
}

Ledger::Affinity affinity_of(const wire::Task& task, const data::Catalog& catalog) {
  const auto* sums = std::get_if<wire::SumTask>(&task);
  if (sums == nullptr) return {catalog.group_of(std::get<data::Slice>(task))};
  const bool is_whole = sums->slice == catalog.whole(sums->slice.batch);
  return {catalog.group_of(sums->slice),
          is_whole ? std::optional(sums->slice.batch) : std::nullopt};
}

std::string task_name(const wire::Task& task) {
  if (const auto* slice = std::get_if<data::Slice>(&task))
    return fmt::format("batch {}", slice->batch);
  if (const auto* sums = std::get_if<wire::SumTask>(&task))
    return fmt::format("the sums of batch {}", sums->slice.batch);
  if (std::holds_alternative<wire::FilePart>(task)) return "the digest of a file";
  return std::holds_alternative<wire::Describe>(task) ? "the manifest" : "the index of the text";
}

}  // namespace

bool Exchange::Shared::must_wake() {
  return ledger.leasable() > 0 && !is_gathering() && !std::exchange(is_woken, true);
}

Exchange::Exchange(const wire::Context& context, const FeedOptions& options,
                   std::optional<int64_t> cache_bytes, const JobUpdate& update)
    : remote_(options.remote),
      needs_sums_(options.compute == Placement::producer),
      listener_(context, options.address, high_water_mark(options), options.keys, options.insecure,
                options.sealed_port),
      pool_(options.sharing == Sharing::off ? nullptr : SlotPool::try_make(listener_.strangers())),
      job_{.run = unique_name(),
           .prefetch = high_water_mark(options),
           .compression = options.compression,
           .checksum = options.checksum,
           .cache_bytes = cache_bytes,
           .takes_bundles = options.address.scheme != wire::Scheme::inproc,
           .patience = options.resumes ? options.wait : 0} {
  const bool is_required = options.sharing == Sharing::required;
  if (is_required && !pool_) throw run_error("[[transport=shm]]: this system has no shared memory");
  if (pool_) job_.memory.emplace(pool_->offer()).required = is_required;
  if (remote_) wire::raise_descriptor_limit();
  publish(update);
  thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
}

void Exchange::publish(const JobUpdate& update) {
  const std::scoped_lock lock(mutex_);
  job_.dataset = update.dataset;
  job_.manifest = update.manifest;
  job_message_ = {};
  ledger_.reconfigure(update.prefetch);
  most_batch_bytes_ = update.most_batch_bytes;
  const auto is_sparse = [](const auto& type) { return type.layout != data::Layout::dense; };
  are_batches_encoded_ = !needs_sums_ && update.manifest &&
                         (job_.compression != Compression::none ||
                          std::ranges::any_of(update.manifest->schema, is_sparse));
  if (pool_) pool_->set_slot_bytes(update.most_batch_bytes);
  shared_->wakeup.notify();
}

void Exchange::limit(Prefetch prefetch, int64_t most_producers) {
  const std::scoped_lock lock(mutex_);
  ledger_.reconfigure(prefetch, most_producers);
}

void Exchange::start_round(const std::shared_ptr<const data::Catalog>& catalog) {
  const std::scoped_lock lock(mutex_);
  series_.clear();
  ledger_.start_round(0, [this, catalog](int64_t task) {
    return catalog ? affinity_of(task_at(task), *catalog) : Ledger::Affinity{};
  });
  arrived_.clear();
  clock_.start_round(now());
}

void Exchange::extend_round(Series series) {
  const std::scoped_lock lock(mutex_);
  const int64_t end = ledger_.extend_round(series.tasks);
  series_.emplace(end, std::move(series));
  shared_->wakeup.notify();
}

wire::Task Exchange::task_at(int64_t number) const {
  const auto& [end, series] = *series_.upper_bound(number);
  return series.task(number - (end - series.tasks));
}

bool Exchange::wait(std::condition_variable& event, std::unique_lock<std::mutex>& lock,
                    Seconds timeout, const auto& done) {
  const bool is_done = event.wait_for(lock, std::chrono::duration<Seconds>(timeout), done);
  if (failure_) std::rethrow_exception(failure_);
  return is_done;
}

std::optional<Exchange::Delivery> Exchange::next(Seconds timeout) {
  std::unique_lock lock(mutex_);
  if (!wait(deliverable_, lock, timeout, [&] { return ledger_.can_deliver(); }))
    return std::nullopt;
  const auto node = arrived_.extract(ledger_.deliver());
  series_.erase(series_.begin(), series_.upper_bound(node.key() + 1));
  Arrival& arrival = node.mapped();
  // Time spent waiting for an earlier batch is not charged to the solver.
  ready_ = std::max(ready_, arrival.time);
  const auto release = [shared = shared_, ready = ready_](const void* /*none*/) {
    std::unique_lock briefly(shared->mutex);
    shared->ledger.release();
    shared->clock.add(Stage::solver, now() - ready, now());
    const bool must_wake = shared->must_wake();
    briefly.unlock();
    if (must_wake) shared->wakeup.notify();
  };
  return Delivery{std::move(arrival.answer), stats_.producers[arrival.producer].name,
                  std::shared_ptr<const void>(nullptr, release)};
}

int64_t Exchange::await_producers(int64_t count, Seconds timeout) {
  std::unique_lock lock(mutex_);
  wait(changed_, lock, timeout, [&] { return ledger_.live_producers() >= count; });
  return ledger_.live_producers();
}

bool Exchange::await_idle(Seconds timeout) {
  std::unique_lock lock(mutex_);
  return wait(changed_, lock, timeout, [&] { return ledger_.is_idle(); });
}

std::vector<Exchange::Event> Exchange::take_events() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(events_, {});
}

FeedStats Exchange::stats() const {
  const std::scoped_lock lock(mutex_);
  FeedStats stats = stats_;
  stats.retries = ledger_.retries() - earlier_retries_;
  stats.prefetch = std::max(stats.prefetch, ledger_.slots());
  stats.workers = std::max(stats.workers, ledger_.live_workers());
  stats.held_by = clock_.shares(now());
  return stats;
}

void Exchange::reset_stats() {
  const std::scoped_lock lock(mutex_);
  stats_ = {.refused = stats_.refused, .producers = std::move(stats_.producers)};
  for (ProducerStats& producer : stats_.producers) producer = {producer.name};
  earlier_retries_ = ledger_.retries();
  clock_ = {};
  clock_.start_round(now());
}

void Exchange::run(const std::stop_token& stop) {
  ::pthread_setname_np(::pthread_self(), "exchange");
  const std::stop_callback on_stop(stop, [&] { shared_->wakeup.notify(); });
  // However short the run, producers that were already waiting get to hear of its end.
  const Seconds earliest_end = now() + (remote_ ? 3 * wire::heartbeat_interval : 0);
  wire::Socket& control = listener_.control();
  try {
    Unpackers unpackers(usable_cores());
    for (Seconds pause = tick; !stop.stop_requested(); pause = serve_control()) {
      wire::Socket::wait({&control, &listener_.data(), listener_.sealed()}, shared_->wakeup, pause);
      receive(listener_.data(), unpackers);
      if (listener_.sealed() != nullptr) receive(*listener_.sealed(), unpackers);
    }
  } catch (...) {
    const std::scoped_lock lock(mutex_);
    failure_ = std::current_exception();
  }
  if (keeps_producers_) return;
  const Bytes end = wire::encode(wire::End{});
  send_to_all(end);
  do {
    while (const auto frames = control.try_receive()) {
      if (ids_.emplace(frames->front().text(), -1).second) control.send({frames->front(), end});
    }
    wire::Socket::wait({&control}, shared_->wakeup, earliest_end - now());
  } while (now() < earliest_end);
}

// Returns how long the thread may then wait.
Seconds Exchange::serve_control() {
  std::unique_lock lock(mutex_);
  if (job_message_.size() == 0) send_to_all(job_message_ = wire::encode(job_));
  for (int i = 0; i < max_messages; ++i) {
    const auto frames = listener_.control().try_receive();
    if (!frames) break;
    on_hello(*frames);
  }
  for (const auto& [producer, refusal] : std::exchange(refusals_, {})) {
    if (peers_.contains(producer)) send(producer, wire::encode(refusal));
  }
  const Seconds start = now();
  send_leases();
  const Seconds pause = shared_->gathering_end > start ? gathering_time : tick;
  const bool can_deliver = ledger_.can_deliver();
  lock.unlock();
  if (can_deliver) deliverable_.notify_all();
  changed_.notify_all();
  return pause;
}

void Exchange::on_hello(const wire::Frames& frames) {
  const Bytes& route = frames.front();
  try {
    if (frames.back().size() > max_hello_bytes)
      throw run_error("it has over {} bytes", max_hello_bytes);
    const wire::Hello hello = wire::decode_hello(frames.back());
    const auto known = ids_.find(route.text());
    const bool is_new = known == ids_.end();
    const ProducerId producer = is_new ? std::ssize(stats_.producers) : known->second;
    if (hello.leaves) return remove_producer(producer, false);
    if (needs_sums_ && !hello.computes) {
      throw run_error("[[compute=producer]] needs producers that compute sums, and {} does not",
                      printable(hello.name, 80));
    }
    Peer& peer = peers_[producer];
    if (is_new) {
      peer.route = route;
      ids_.emplace(route.text(), producer);
      stats_.producers.push_back({printable(hello.name, 80)});
      note_presence(producer, "joined");
      if (hello.seals && listener_.sealed() != nullptr) {
        const wire::Sealing sealing = listener_.keyring().issue(listener_.sealed_port());
        peer.sealing = sealing.id;
        peer.unsealed_bytes = 0;
        send(producer, wire::encode(sealing));
      }
      send(producer, job_message_);
      if (pool_) return;  // Its next Hello says whether it has attached to the shared memory.
    }
    if (pool_ && std::exchange(peer.attachment, hello.attachment) != hello.attachment)
      pool_->update();
    if (!peer.is_refused) ledger_.heard(producer, hello, now());
  } catch (const Error& error) {
    count_malformed("a control message was dropped", error);
    listener_.control().send({route, wire::encode(wire::End{error.what()})});
  }
}

// Does nothing unless the producer is a peer.
void Exchange::remove_producer(ProducerId producer, bool has_died) {
  const auto node = peers_.extract(producer);
  if (node.empty()) return;
  ids_.erase(std::string(node.mapped().route.text()));
  listener_.keyring().revoke(node.mapped().sealing);
  note_presence(producer, has_died ? "is gone" : "left");
  if (const std::optional<int64_t> fatal_task = ledger_.lost(producer, has_died)) {
    throw run_error(
        "{} producers died while making {}; if they ran out of memory, try smaller batches",
        Ledger::max_deaths, task_name(task_at(*fatal_task)));
  }
}

void Exchange::note_presence(ProducerId producer, std::string_view change) {
  if (!remote_) return;
  events_.push_back({fmt::format("producer {} {}", stats_.producers[producer].name, change)});
}

void Exchange::note_refusals() {
  stats_.refused = listener_.refused_for_keys();
  if (stats_.refused > 0 && !std::exchange(has_warned_of_keys_, true)) {
    events_.push_back(
        {"a peer was refused: its keys are not on the list, or only one side has [[keys]]", true});
  }
  if (const std::shared_ptr<wire::Strangers>& strangers = listener_.strangers()) {
    stats_.refused += strangers->refusals();
    for (std::string& line : strangers->take_messages()) events_.push_back({std::move(line), true});
  }
}

void Exchange::send_leases() {
  if (now() >= next_heartbeat_) {  // Only a send detects a closed connection.
    send_to_all(wire::encode(wire::Leases{}));
    if (pool_) pool_->update();
    next_heartbeat_ = now() + wire::heartbeat_interval;
  }
  for (const ProducerId producer : std::exchange(departed_, {})) remove_producer(producer, true);
  shared_->is_woken = false;
  if (shared_->is_gathering()) return;
  note_refusals();
  std::map<ProducerId, wire::Leases> orders;
  for (const auto& [producer, id, task] : ledger_.grant(now())) {
    for (const auto& broadcast : series_.upper_bound(task)->second.broadcasts)
      send_once(producer, *broadcast);
    wire::Lease& lease = orders[producer].leases.emplace_back(wire::Lease{id, task_at(task)});
    if (!pool_ || !std::holds_alternative<data::Slice>(lease.task)) continue;
    lease.slot = pool_->lend(id, peers_.at(producer).attachment, 2 * ledger_.slots() + 2);
  }
  for (auto& [producer, leases] : orders) send(producer, wire::encode(std::move(leases)));
  if (!orders.empty() && ledger_.may_defer()) shared_->gathering_end = now() + gathering_time;
  stats_.prefetch = std::max(stats_.prefetch, ledger_.slots());
  stats_.workers = std::max(stats_.workers, ledger_.live_workers());
}

// Sends a broadcast unless the producer holds it, and lets the producer forget those that no
// unfinished series names.
void Exchange::send_once(ProducerId producer, const wire::Broadcast& broadcast) {
  std::vector<int64_t>& held = peers_.at(producer).broadcasts;
  if (std::ranges::count(held, broadcast.id) > 0) return;
  std::set<int64_t> named;
  for (const auto& [end, series] : series_) {
    for (const auto& each : series.broadcasts) named.insert(each->id);
  }
  std::erase_if(held, [&](int64_t id) { return !named.contains(id); });
  send(producer, wire::encode(wire::Broadcast{broadcast.id, {}, held}), broadcast.frames);
  held.push_back(broadcast.id);
  stats_.sums.coefficient_bytes += wire::size_of(broadcast.frames);
}

void Exchange::send(ProducerId producer, const Bytes& header, wire::Frames frames) {
  frames.insert(frames.begin(), {peers_.at(producer).route, header});
  // A full queue means tens of thousands of unread messages, which is as good as gone.
  if (!listener_.control().send(frames)) departed_.push_back(producer);
}

void Exchange::send_to_all(const Bytes& message) {
  for (const auto& [producer, peer] : peers_) send(producer, message);
}

}  // namespace glmfeed::trainer
