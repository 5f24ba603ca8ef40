// A run's passes over the data: has an executor answer queries, reports the progress, and keeps
// the history.
#pragma once

#include <stop_token>

#include "trainer/execute/executor.hpp"
#include "trainer/model/model.hpp"
#include "trainer/solve/solver.hpp"

namespace glmfeed::trainer {

struct PassOptions {
  uint64_t seed = 0;
  int64_t threads = 1;
  std::string producer_device;
};

// The feed's placement chooses the executor. Every batch's targets are checked before it is used.
class Passes {
 public:
  using Visitor = std::function<void(const data::Batch&)>;

  Passes(Feed& feed, Evaluator& evaluator, Targets& targets, const PassOptions& options,
         RunObserver& observer);
  Passes(const Passes&) = delete;
  Passes& operator=(const Passes&) = delete;

  // Brings all batches to the trainer.
  void visit_all(const Visitor& see);
  // Brings about `rows` rows, in `runs` runs from all over the data.
  void visit_sample(int64_t rows, const Visitor& see, int64_t runs = 128);
  // Also records the sweep as a pass, with `note` to say what it was for.
  void visit_as_pass(const std::string& note, const Visitor& see);
  // For a batch that the back end holds, though no pass has brought it.
  void check_held(const data::Batch& batch) {
    checker_.check(batch);
    checker_.checked_held.insert(batch.slice);
  }
  // See Feed::leave_out.
  void leave_out(data::LeftOutRows rows);
  [[nodiscard]] const data::LeftOutRows& left_out() const { return feed_.dataset().left_out; }
  // A schedule's batches, to keep in memory.
  std::vector<std::shared_ptr<const data::Batch>> hold(const Schedule& schedule);

  // All the queries are about the same kind of rows. A sample has `sample_rows` rows, and a
  // minibatch takes only one query. Those that want pairs of levels are given the cross tables.
  std::vector<Sums> evaluate(std::span<Query> queries, int64_t sample_rows);
  Sums evaluate_all(Query query) { return std::move(evaluate({&query, 1}, 0)[0]); }
  [[nodiscard]] Executor& executor() { return *executor_; }

  // Runs long work between passes on another thread, while this one polls the observer. If that
  // throws, the work is stopped through `solver_threads`, and waited for.
  void run_interruptibly(const std::function<void()>& work);
  [[nodiscard]] SolverThreads solver_threads(int64_t count) const {
    return {count, interrupt_.get_token()};
  }

  // Queries about minibatches need an open sequence of them. If one is open already, it is kept.
  const Minibatches& open_minibatches(const StochasticSettings& settings,
                                      Minibatches::Prepare prepare);
  void close_minibatches() { minibatches_.reset(); }
  [[nodiscard]] const Minibatches* minibatches() const { return minibatches_.get(); }
  [[nodiscard]] bool is_within_pass() const {
    return minibatches_ && minibatches_->is_within_pass();
  }

  // Counts the last sweep as a pass.
  void record(const SolverStatus& status, std::string note = {});
  void record_as(std::string note) { record({}, std::move(note)); }
  void count_from(int64_t earlier_passes) { earlier_passes_ = earlier_passes; }
  [[nodiscard]] int64_t count() const { return earlier_passes_ + std::ssize(history_); }
  [[nodiscard]] int64_t threads() const { return threads_; }
  [[nodiscard]] const data::Catalog& catalog() const { return *feed_.catalog(); }

  // A run that resumes from a checkpoint counts the earlier run's time too.
  void start_at(Seconds earlier) { started_ -= earlier; }
  [[nodiscard]] Seconds started() const { return started_; }
  [[nodiscard]] Seconds seconds() const { return now() - started_; }
  void restore_history(std::vector<PassRecord> history) { history_ = std::move(history); }
  // All but the history, which a checkpoint keeps under a key of its own.
  void list_fields(Fields& field);
  // Sets a function to call after each batch of a query's sweep.
  void between_batches(std::function<void()> call) { between_batches_ = std::move(call); }

  [[nodiscard]] const std::vector<PassRecord>& history() const { return history_; }
  // The totals are known after a query over all rows. Rows of weight 0 count as used.
  [[nodiscard]] int64_t rows_used() const { return rows_summed_ + rows_weightless(); }
  [[nodiscard]] int64_t rows_weightless() const;
  [[nodiscard]] double weight() const { return weight_; }

 private:
  void visit(const Schedule& schedule, int64_t rows, const Visitor& see);
  std::vector<Sums> sweep(std::span<const Query> queries, const Schedule& schedule, int64_t rows);
  std::shared_ptr<const CrossTables> cross_tables(const design::Design& design);
  void note_totals(const Sums& all_rows);

  Feed& feed_;
  Evaluator& evaluator_;
  uint64_t seed_;
  int64_t threads_;
  RunObserver& observer_;
  BatchChecker checker_;
  std::unique_ptr<Executor> executor_;
  std::unique_ptr<Minibatches> minibatches_;
  std::vector<PassRecord> history_;
  int64_t earlier_passes_ = 0;
  Progress progress_;
  double passes_left_ = 4;  // A typical number, until the solver has an estimate.
  int64_t rows_summed_ = 0;
  double weight_ = 0;
  bool has_summed_all_ = false;  // Not saved, so a resumed run warns of dropped rows again.
  Seconds started_;
  std::function<void()> between_batches_;
  std::optional<std::shared_ptr<const CrossTables>> cross_tables_;  // Null: too many pairs.
  std::stop_source interrupt_;
};

}  // namespace glmfeed::trainer
