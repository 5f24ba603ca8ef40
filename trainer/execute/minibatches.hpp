// Carries a stochastic solver's queries to one minibatch after another, here or on the producers.
#pragma once

#include "trainer/execute/passes.hpp"
#include "trainer/feed/shuffle.hpp"
#include "trainer/solve/stochastic/stochastic.hpp"

namespace glmfeed::trainer {

class Minibatches {
 public:
  using Prepare =
      std::function<std::shared_ptr<const data::Batch>(std::shared_ptr<const data::Batch>)>;

  // On producers, an answer comes up to `staleness` queries late. Here, batches go through
  // `prepare` before they are mixed.
  Minibatches(Feed& feed, Passes& passes, const StochasticSettings& settings, Prepare prepare = {});

  [[nodiscard]] int64_t in_pass() const { return shuffle_.minibatches(); }
  [[nodiscard]] int64_t staleness() const { return staleness_; }
  [[nodiscard]] bool is_within_pass() const { return done_ > 0; }

  Sums evaluate(const Query& query);
  // Any sweep gives up the queries that the producers have not answered yet.
  void forget_unanswered() { unanswered_.clear(); }
  void archive(Archive& archive);

 private:
  void seek(int64_t pass, int64_t minibatch);
  void next_window();
  void submit(ParameterServer& server, const Query& query);
  void find_place();
  void advance();
  void catch_up(Query query);
  void read_ahead(size_t batches);
  Sums evaluate_here(const Query& query);
  Sums evaluate_on(ParameterServer& server, const Query& query);

  Feed& feed_;
  Passes& passes_;
  Prepare prepare_;
  Shuffle shuffle_;
  int64_t staleness_;
  int64_t pass_ = 0;
  int64_t done_ = 0;  // Of this pass's minibatches.
  int64_t window_number_ = 0;
  Shuffle::Window window_;
  Meter meter_{1};
  std::deque<std::vector<std::vector<double>>> unanswered_;  // The weights of their columns.
  bool is_restored_ = false;                                 // And has not found its place yet.
  // The rest is for the trainer. The next window fills while this one is used.
  std::unique_ptr<Feed::Sweep> sweep_;
  std::shared_ptr<const data::RowShuffle> row_shuffle_;
  std::vector<std::shared_ptr<const data::Batch>> ahead_;
  size_t next_width_ = 0;
};

}  // namespace glmfeed::trainer
