// What the exchange does about messages and producers that go wrong.
#pragma once

#include <set>

#include "trainer/feed/producer_registry.hpp"
#include "trainer/feed/stats.hpp"
#include "wire/codec.hpp"

namespace glmfeed::trainer {

// It is used under the exchange's lock.
class Faults {
 public:
  using Warn = std::function<void(std::string line)>;

  // The ledger and the stats must outlive it.
  Faults(std::string run, Ledger& ledger, FeedStats& stats, Warn warn)
      : run_(std::move(run)), ledger_(ledger), stats_(stats), warn_(std::move(warn)) {}

  // So many connections have been turned away for their keys, and for their user.
  void note_strangers(int64_t for_keys, int64_t for_user);
  void on_bad_hello(const Bytes& route, const Error& error, ProducerRegistry& registry);
  // Its checksum is wrong, so its lease is given again.
  void on_spoiled_answer(const wire::Frames& frames, ProducerRegistry& registry);
  // A producer that answers a lease wrongly would do so again, and hold up the run for ever. So it
  // is refused.
  void on_bad_answer(const wire::Frames& frames, const Error& error, ProducerRegistry& registry);
  // Whether the answer is a failure at which another producer, or a later time, may do better.
  bool tries_again(const wire::Answer& answer, ProducerId producer);
  // It has given a sound answer, or has gone.
  void forgive(ProducerId producer) { spoiled_.erase(producer); }

  [[nodiscard]] bool is_refused(ProducerId producer) const { return refused_.contains(producer); }

 private:
  [[nodiscard]] wire::LeaseId lease_of(const wire::Frames& frames) const;
  void count_malformed(std::string_view what, const Error& error);

  std::string run_;
  Ledger& ledger_;
  FeedStats& stats_;
  Warn warn_;
  std::map<ProducerId, int64_t> spoiled_;  // Answers in a row.
  std::set<ProducerId> refused_;
  int64_t failures_ = 0;
  bool has_warned_of_keys_ = false;
};

}  // namespace glmfeed::trainer
