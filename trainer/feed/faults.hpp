// How the exchange handles bad messages and failing producers.
#pragma once

#include <set>

#include "trainer/feed/producer_registry.hpp"
#include "trainer/feed/stats.hpp"
#include "wire/codec.hpp"

namespace glmfeed::trainer {

// Use only under the exchange's lock.
class Faults {
 public:
  using Warn = std::function<void(std::string line)>;

  // The ledger and the stats must outlive this object.
  Faults(std::string run, Ledger& ledger, FeedStats& stats, Warn warn)
      : run_(std::move(run)), ledger_(ledger), stats_(stats), warn_(std::move(warn)) {}

  // Takes the total numbers of connections refused for their keys, and for their user.
  void note_strangers(int64_t for_keys, int64_t for_user);
  void on_bad_hello(const Bytes& route, const Error& error, ProducerRegistry& registry);
  // Handles an answer with a wrong checksum, by leasing its task again.
  void on_corrupted_answer(const wire::Frames& frames, ProducerRegistry& registry);
  // Refuses the producer: one that answers a lease wrongly would do so again, and hold up the run
  // for ever.
  void on_bad_answer(const wire::Frames& frames, const Error& error, ProducerRegistry& registry);
  // Whether the answer is a failure that is worth retrying, on another producer or later.
  bool tries_again(const wire::Answer& answer, ProducerId producer);
  // Call when a producer has given a sound answer, or has gone.
  void reset_corrupted(ProducerId producer) { corrupted_.erase(producer); }

  [[nodiscard]] bool is_refused(ProducerId producer) const { return refused_.contains(producer); }

 private:
  [[nodiscard]] wire::LeaseId lease_of(const wire::Frames& frames) const;
  void count_malformed(std::string_view what, const Error& error);

  std::string run_;
  Ledger& ledger_;
  FeedStats& stats_;
  Warn warn_;
  std::map<ProducerId, int64_t> corrupted_;  // Consecutive answers with a wrong checksum.
  std::set<ProducerId> refused_;
  int64_t failures_ = 0;
  bool has_warned_of_keys_ = false;
};

}  // namespace glmfeed::trainer
