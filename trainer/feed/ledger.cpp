#include "trainer/feed/ledger.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <tuple>

namespace glmfeed::trainer {
namespace {

// A lease is overdue after a few typical latencies and this margin for a busy machine.
constexpr Seconds overdue_margin = 0.05;
// An answer that was sent may still be on a slow link, so it is given up much later.
constexpr Seconds lost_margin = 2;
// The latency assumed at the start of a round, whose tasks may be larger than the last round's.
constexpr Seconds first_latency = 0.25;
constexpr Seconds review_interval = 0.01;
constexpr Seconds first_pause = 0.2;  // The wait before a producer retries a task that it failed.
constexpr int64_t max_workers = 4096;

// An exponential moving average, which starts at the first value.
void blend(Seconds& estimate, Seconds seen) {
  estimate = estimate == 0 ? seen : estimate + (seen - estimate) / 8;
}

}  // namespace

void Ledger::reconfigure(Prefetch prefetch, int64_t producers) {
  prefetch_ = prefetch;
  most_producers_ = producers;
  first_timed_lease_ = next_lease_;
  for (auto& [id, producer] : producers_) producer.service = 0;
  mark_spare_producers();
}

void Ledger::mark_spare_producers() {
  int64_t working = 0;
  for (auto& [id, producer] : producers_) {
    producer.is_spare = !producer.silent && ++working > most_producers_;
  }
}

void Ledger::start_round(int64_t tasks, AffinityOf affinity_of) {
  affinity_of_ = std::move(affinity_of);
  last_group_.reset();
  round_begin_ = window_begin_ += std::ssize(window_);
  round_end_ = round_begin_ + tasks;
  window_.clear();
  typical_latency_ = std::max(typical_latency_, first_latency);
}

void Ledger::heard(ProducerId producer, const wire::Hello& hello, Seconds time) {
  if (!producers_.contains(producer)) next_review_ = 0;
  Producer& state = producers_[producer];
  state.workers = std::clamp<int64_t>(hello.workers, 1, max_workers);
  state.silent = false;
  state.last_heard = time;
  if (hello.held == 0) state.last_idle = time;
}

std::optional<int64_t> Ledger::lost(ProducerId producer, bool has_died) {
  const auto node = producers_.extract(producer);
  // A producer that had fallen silent was frozen or cut off, so no task is blamed.
  const bool counts = has_died && !node.empty() && !node.mapped().silent;
  int64_t workers = counts ? node.mapped().workers : 0;  // Any later leases were only queued.
  std::optional<int64_t> fatal_task;
  for (const auto& [lease, record] : records_) {
    if (record.producer != producer || workers-- <= 0 || open_slot(record.position) == nullptr)
      continue;
    if (++window_[record.position - window_begin_].deaths < max_deaths || fatal_task) continue;
    fatal_task = record.position - round_begin_;
  }
  std::erase_if(records_, [&](const auto& entry) { return entry.second.producer == producer; });
  next_review_ = 0;
  return fatal_task;
}

bool Ledger::failed(wire::LeaseId lease, Seconds time) {
  const Record& record = records_.at(lease);
  Slot& slot = window_.at(record.position - window_begin_);
  if (std::ssize(slot.failed_producers) + 1 == max_failures) return false;
  slot.pause_end = time + std::ldexp(first_pause, static_cast<int>(slot.failed_producers.size()));
  slot.failed_producers.push_back(record.producer);
  corrupted(lease);
  return true;
}

void Ledger::corrupted(wire::LeaseId lease) {
  const auto node = records_.extract(lease);
  if (!node.empty() && node.mapped().outstanding)
    --producers_.at(node.mapped().producer).outstanding;
  next_review_ = 0;
}

const Ledger::Slot* Ledger::open_slot(int64_t position) const {
  if (position < window_begin_) return nullptr;
  const Slot& slot = window_[position - window_begin_];
  return slot.answered ? nullptr : &slot;
}

std::optional<Ledger::Claim> Ledger::find(wire::LeaseId lease) const {
  const auto found = records_.find(lease);
  if (found == records_.end()) return std::nullopt;
  const Record& record = found->second;
  Claim claim{record.producer, record.granted, std::nullopt};
  if (open_slot(record.position) != nullptr) claim.task = record.position - round_begin_;
  return claim;
}

std::optional<int64_t> Ledger::answered(wire::LeaseId lease, Seconds time) {
  const auto node = records_.extract(lease);
  if (node.empty()) return std::nullopt;
  const Record& record = node.mapped();
  Producer& producer = producers_.at(record.producer);
  const Seconds latency = time - record.granted;
  if (record.outstanding) --producer.outstanding;
  producer.last_heard = time;
  producer.silent = false;
  if (lease >= first_timed_lease_)
    blend(producer.service, latency / static_cast<double>(record.turns));
  if (open_slot(record.position) == nullptr) return std::nullopt;
  blend(typical_latency_, latency);
  window_[record.position - window_begin_].answered = true;
  return record.position - round_begin_;
}

int64_t Ledger::deliver() {
  window_.pop_front();
  ++unreleased_;
  return window_begin_++ - round_begin_;
}

bool Ledger::is_idle() const {
  return std::ranges::all_of(producers_, [](const auto& entry) {
    return entry.second.silent || entry.second.outstanding == 0;
  });
}

int64_t Ledger::live_producers() const {
  return std::ranges::count_if(producers_, [](const auto& entry) { return !entry.second.silent; });
}

int64_t Ledger::live_workers() const {
  int64_t workers = 0;
  for (const auto& [id, producer] : producers_)
    workers += producer.gets_work() ? producer.workers : 0;
  return workers;
}

int64_t Ledger::slots() const {
  return std::clamp(prefetch_.per_worker * live_workers(), prefetch_.least, prefetch_.most);
}

// A lease's timeout. It doubles with each attempt, so that retries cannot swamp a link that is
// merely slow.
Seconds Ledger::lease_timeout(const Slot* slot, Seconds least) const {
  const int64_t doublings = slot == nullptr ? 0 : std::min<int64_t>(slot->attempts - 1, 6);
  return std::ldexp(least + 4 * typical_latency_, static_cast<int>(doublings));
}

// The producer that would finish one more task soonest. A second copy of a task, which `holders`
// are still working on, goes only to a worker that has nothing else to do.
std::optional<ProducerId> Ledger::choose(Seconds time, const std::vector<ProducerId>& holders,
                                         const std::vector<ProducerId>& avoided) const {
  Seconds fastest = std::numeric_limits<Seconds>::infinity();
  bool knows_all = true;
  for (const auto& [id, producer] : producers_) {
    if (producer.service > 0) fastest = std::min(fastest, producer.service);
    knows_all = knows_all && (producer.service > 0 || !producer.gets_work());
  }
  if (std::isinf(fastest)) fastest = 1;
  // The first producer to answer must not get all the slots before the others' speeds are known.
  const int64_t most_turns = knows_all ? wire::max_prefetch : 1 + (slots() - 1) / live_workers();

  std::optional<ProducerId> best;
  std::pair<Seconds, Seconds> best_rank;
  for (const auto& [id, producer] : producers_) {
    if (!producer.gets_work() ||
        std::ranges::count(holders, id) + std::ranges::count(avoided, id) > 0)
      continue;
    // No task queues at a producer of unknown speed, since delivery in order would wait for it.
    const bool may_queue = holders.empty() && producer.service > 0;
    if (!may_queue && producer.outstanding >= producer.workers) continue;
    // A producer that was slow gets another chance once in a while.
    const bool untried =
        producer.service == 0 ||
        (producer.outstanding == 0 && time - producer.last_granted > 20 * producer.service);
    const int64_t turns = producer.turns();
    if (turns > most_turns) continue;
    const std::pair rank{static_cast<double>(turns) * (untried ? fastest : producer.service),
                         producer.last_granted};
    if (!best || rank < best_rank) std::tie(best, best_rank) = std::pair{id, rank};
  }
  return best;
}

void Ledger::not_kept(int64_t batch, ProducerId producer) { std::erase(keepers_[batch], producer); }

// Returns nothing if no producer caches the batch. Another producer takes the batch over if it
// would finish much sooner, which is how a newcomer gets its share.
std::optional<ProducerId> Ledger::choose_keeper(int64_t batch, Seconds time) {
  std::vector<ProducerId>& keepers = keepers_[batch];
  std::erase_if(keepers, [&](ProducerId id) { return !producers_.contains(id); });
  const auto wait = [&](ProducerId id) {
    const Producer& producer = producers_.at(id);
    const Seconds service = producer.service > 0 ? producer.service : typical_latency_;
    return std::pair{!producer.gets_work(), static_cast<double>(producer.turns()) * service};
  };
  const auto soonest = std::ranges::min_element(keepers, {}, wait);
  if (soonest == keepers.end() || wait(*soonest).first) return std::nullopt;
  const std::optional<ProducerId> other = choose(time, {});
  if (!other) return *soonest;
  const Producer& rival = producers_.at(*other);
  const Seconds own = producers_.at(*soonest).service;
  const Seconds service = rival.service > 0 ? rival.service : own > 0 ? own : typical_latency_;
  const Seconds limit = (1.5 * static_cast<double>(rival.turns()) + 2) * service;
  return wait(*soonest).second > limit ? other : *soonest;
}

Ledger::Affinity Ledger::affinity_at(int64_t position) const {
  return affinity_of_ ? affinity_of_(position - round_begin_) : Affinity{};
}

std::optional<ProducerId> Ledger::choose_for(int64_t position, Seconds time) {
  const auto [group, batch] = affinity_at(position);
  if (const auto keeper = batch ? choose_keeper(*batch, time) : std::nullopt) return keeper;
  if (group && last_group_ && last_group_->first == *group) {
    const auto found = producers_.find(last_group_->second);
    if (found != producers_.end() && !found->second.silent) return found->first;
  }
  const std::optional<ProducerId> producer = choose(time, {});
  if (group && producer) last_group_ = {*group, *producer};
  return producer;
}

// Stops waiting for leases that their producer no longer holds, whose answers were lost on the way.
// Such an answer is still accepted if it comes after all.
void Ledger::write_off(Seconds time) {
  for (auto& [id, producer] : producers_) {
    producer.silent = time - producer.last_heard > silence_timeout;
  }
  mark_spare_producers();
  for (auto entry = records_.begin(); entry != records_.end();) {
    Record& record = entry->second;
    Producer& producer = producers_.at(record.producer);
    const Slot* slot = open_slot(record.position);
    if (record.outstanding &&
        producer.last_idle > record.granted + lease_timeout(slot, lost_margin)) {
      record.outstanding = false;
      --producer.outstanding;
    }
    entry = !record.outstanding && slot == nullptr ? records_.erase(entry) : std::next(entry);
  }
}

void Ledger::retry(Seconds time, std::vector<Grant>& grants) {
  std::map<int64_t, std::vector<ProducerId>> holders_at;  // By position.
  for (const auto& [id, record] : records_) {
    if (record.outstanding && !producers_.at(record.producer).silent)
      holders_at[record.position].push_back(record.producer);
  }
  for (int64_t i = 0; i < std::ssize(window_); ++i) {
    const Slot& slot = window_[i];
    if (slot.answered) continue;
    const std::vector<ProducerId>& holders = holders_at[window_begin_ + i];
    if (!holders.empty() && time < slot.last_granted + lease_timeout(&slot, overdue_margin))
      continue;
    const bool avoids_failed =
        time < slot.pause_end || std::ranges::any_of(producers_, [&](const auto& entry) {
          return entry.second.gets_work() &&
                 std::ranges::count(slot.failed_producers, entry.first) == 0;
        });
    if (const auto producer = choose(
            time, holders, avoids_failed ? slot.failed_producers : std::vector<ProducerId>())) {
      grants.push_back(lease(window_begin_ + i, *producer, time));
      ++retries_;
    }
  }
}

Ledger::Grant Ledger::lease(int64_t position, ProducerId producer, Seconds time) {
  Producer& state = producers_.at(producer);
  const wire::LeaseId id = next_lease_++;
  records_[id] = {producer, position, time, state.turns(), true};
  ++state.outstanding;
  state.last_granted = time;
  Slot& slot = window_[position - window_begin_];
  ++slot.attempts;
  slot.last_granted = time;
  if (const auto batch = affinity_at(position).batch) {
    std::vector<ProducerId>& keepers = keepers_[*batch];
    if (std::ranges::count(keepers, producer) == 0) keepers.push_back(producer);
  }
  return {producer, id, position - round_begin_};
}

std::vector<Ledger::Grant> Ledger::grant(Seconds time) {
  std::vector<Grant> grants;
  if (time >= next_review_) {
    next_review_ = time + review_interval;
    write_off(time);
    retry(time, grants);
  }
  for (int64_t free = slots() - std::ssize(window_) - unreleased_; free > 0; --free) {
    const int64_t position = window_begin_ + std::ssize(window_);
    const auto producer = position < round_end_ ? choose_for(position, time) : std::nullopt;
    if (!producer) break;
    window_.emplace_back();
    grants.push_back(lease(position, *producer, time));
  }
  return grants;
}

}  // namespace glmfeed::trainer
