// A stochastic run's position among the shuffled minibatches. Each executor has a subclass that
// sums a query over the minibatch at that position.
#pragma once

#include <deque>

#include "trainer/execute/meter.hpp"
#include "trainer/feed/shuffle.hpp"
#include "trainer/solve/stochastic/stochastic.hpp"

namespace glmfeed::trainer {

class Minibatches {
 public:
  // Applied to each batch that reaches the trainer, before its rows are shuffled.
  using Prepare =
      std::function<std::shared_ptr<const data::Batch>(std::shared_ptr<const data::Batch>)>;

  virtual ~Minibatches() = default;

  [[nodiscard]] int64_t in_pass() const { return shuffle_.minibatches(); }
  // On the producers, an answer comes up to this many queries late.
  [[nodiscard]] int64_t staleness() const { return staleness_; }
  [[nodiscard]] bool has_begun() const { return pass_ > 0 || done_ > 0; }
  [[nodiscard]] bool is_within_pass() const { return done_ > 0; }

  // Sums over the next minibatch. If `show` throws, the position has not advanced.
  Sums evaluate(const Query& query, const std::function<void(const Meter&)>& show);
  // Any sweep abandons the queries that the producers have not answered yet.
  void forget_unanswered() { unanswered_.clear(); }
  void list_fields(Fields& field);

 protected:
  static constexpr int64_t usual_width = 16;

  // The rows of `width` batches form a window, and are shuffled together.
  Minibatches(const Feed& feed, int64_t width, const StochasticSettings& settings);

  // `rest` has the batches of the current pass, from the first of the window that opens next.
  virtual void start_reading(const Schedule& /*rest*/) {}
  virtual void open_window() {}
  virtual Sums sum(const Query& query) = 0;
  // Sends a query without waiting for its answer. Only the producers can work so.
  virtual void submit(const Query& /*query*/) {}

  // In batches; 0 after the last window of a pass.
  [[nodiscard]] size_t next_window_width() const;

  Shuffle shuffle_;
  Shuffle::Window window_;  // Its share names the current minibatch.
  Meter meter_{1};
  // For each query in flight, the coefficients of its columns.
  std::deque<std::vector<std::vector<double>>> unanswered_;

 private:
  void seek(int64_t pass, int64_t minibatch);
  void next_window();
  void find_place();
  void advance();
  void catch_up(Query query);

  int64_t rows_;
  int64_t staleness_;
  int64_t pass_ = 0;
  int64_t done_ = 0;  // Minibatches of this pass.
  int64_t window_number_ = 0;
  bool must_catch_up_ = false;  // After a checkpoint was loaded.
};

}  // namespace glmfeed::trainer
