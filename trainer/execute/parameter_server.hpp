// Has queries answered by the producers, which return sums instead of rows.
#pragma once

#include <deque>

#include "trainer/feed/feed.hpp"
#include "trainer/model/targets.hpp"
#include "trainer/query/query_codec.hpp"

namespace glmfeed::trainer {

// The answers are added in the order of their tasks, whichever producer gave them and when.
class ParameterServer {
 public:
  // `task` gives a slice and any share. It may be called on any thread.
  struct Tasks {
    int64_t count = 0;
    std::function<wire::SumTask(int64_t)> task;
  };
  using Listener = std::function<void(const wire::SumTask&, const wire::Totals&)>;

  // Producers check their rows against the targets, and compute on the device of this name.
  ParameterServer(Feed& feed, Targets& targets, std::string device)
      : feed_(feed), targets_(targets), device_(std::move(device)) {}

  // These two give up the queries that are not collected yet. The second starts from `sums`.
  std::vector<Sums> evaluate(std::span<const Query> queries, const Schedule& schedule,
                             const Listener& hear);
  Sums resume(const Query& query, const Schedule& rest, Sums sums, const Listener& hear);
  // Of the query that is being collected.
  Sums& sums_so_far() { return pending_.front().sums; }

  // No sweep of the feed may come between a query and its answer.
  void submit(const Query& query, const Tasks& tasks);
  [[nodiscard]] int64_t pending() const { return std::ssize(pending_); }
  // The answer to the oldest query.
  Sums collect(const Listener& hear);

 private:
  struct Pending {
    Tasks tasks;
    Sums sums;
  };

  struct Description {
    std::shared_ptr<const wire::Broadcast> broadcast;
    std::vector<double> centre;  // These two are in it.
    std::shared_ptr<const std::vector<double>> units;
  };

  std::shared_ptr<const wire::Broadcast> describe_anew(const Query& query);

  Feed& feed_;
  Targets& targets_;
  std::string device_;
  std::deque<Pending> pending_;
  int64_t broadcasts_ = 0;
  Description whole_;
  // Apart, since producers keep their memories for as long as this parcel stays the same.
  Description sparsified_;
};

}  // namespace glmfeed::trainer
